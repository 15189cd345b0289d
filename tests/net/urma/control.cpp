// The stand-in's devices, and the lives of its objects.
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <string>
#include <utility>

#include "objects.h"

namespace stand_in {

bool has(std::string_view option) {
  const char* options = std::getenv("URMA_STAND_IN");
  return options != nullptr &&
         (',' + std::string(options) + ',').find(',' + std::string(option) + ',') !=
             std::string::npos;
}

void demand(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "liburma's stand-in: %s\n", rule);
  std::abort();
}

Limits limits() {
  return has("small") ? Limits{9, 6, 3, 3000, 5000} : Limits{1 << 16, 8192, 4096, 1 << 20, 1 << 22};
}

World& world() {
  static auto* const kWorld = new World;  // Threads may outlive main.
  return *kWorld;
}

static_assert(offsetof(Jfce, fd) == 8 && offsetof(TargetSeg, seg) == 0);

namespace {

constexpr uint32_t kEidCount = 17;

/// ::1, and then 127.0.0.1 onwards. Their indices are not their positions.
EidInfo eid_at(uint32_t position) {
  Eid eid{};
  eid[15] = position == 0 ? 1 : position;
  if (position > 0) eid[12] = 127;
  if (position > 0 && !has("small")) eid[10] = eid[11] = 0xFF;
  return {eid, 2 * position + 3};
}

/// The first has the same EIDs, and is not a UB device.
std::array<Device, 2>& devices() {
  static std::array<Device, 2> all{Device{{"other0"}, {}, 1}, has("bonded")
                                                                  ? Device{{"bonding_dev_0"}, {}, 0}
                                                                  : Device{{"udma0"}, {}, 0}};
  return all;
}

template <class T, class Test>
bool none(const std::set<T*>& objects, const Test& test) {
  return std::none_of(objects.begin(), objects.end(), [&](const T* one) { return test(*one); });
}

template <class Test>
bool no_request(const Test& test) {
  return none(world().jetties, [&](const Jetty& jetty) {
    return std::any_of(jetty.pending.begin(), jetty.pending.end(), test);
  });
}

template <class T>
T* add(std::set<T*>& objects, T* object) {
  demand(world().contexts.contains(object->context), "an object needs a live context");
  objects.insert(object);
  return object;
}

template <class T>
int remove(std::set<T*>& objects, T* object) {
  demand(objects.erase(object) == 1, "an object is deleted once");
  delete object;
  return 0;
}

/// Real ones may collide, once in billions. A counter or a constant is what this catches.
void demand_fresh_token(uint32_t flag, uint32_t token) {
  demand((flag & 7U) == kTokenPlain && token != 0, "queues and segments have plain tokens");
  demand(!world().tokens.contains(token - 1) && world().tokens.insert(token).second,
         "tokens are random");
}

void promise(Jfc* jfc, int entries) {
  demand(world().jfcs.contains(jfc), "a queue needs a live JFC");
  jfc->promised += entries;
  demand(jfc->promised <= jfc->cfg.depth,
         "a JFC holds its queues' entries, and one for each jetty");
}

TargetJetty* import(Context* context, const Rjetty* remote, const uint32_t* token,
                    const ActiveTpCfg& tp) {
  demand(token != nullptr && remote->flag == kTokenPlain, "a jetty is imported with its token");
  demand(remote->trans_mode == kRm && remote->policy == 0 && remote->type == 1,
         "the target is a jetty in RM mode");
  const uint32_t planted = has("plant-queue-token") ? 1 : 0;
  return add(world().targets, new TargetJetty{context, *remote, *token ^ planted, tp});
}

void report_leaks() {
  const std::lock_guard lock(world().mutex);
  demand(world().contexts.empty() && world().lists == 0, "nothing is left at exit");
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int urma_init(const std::array<uint64_t, 2>* attr) {
  static bool is_started = false;
  demand(attr != nullptr && *attr == std::array<uint64_t, 2>{}, "init takes 16 zero bytes");
  if (has("no-driver")) return 4096;
  if (std::exchange(is_started, true)) return 17;
  if (has("leaks")) std::atexit(report_leaks);
  return has("25.12") ? 17 : 0;  // As if the program had started it.
}

Device** urma_get_device_list(int* count) {
  const std::lock_guard lock(world().mutex);
  ++world().lists;
  *count = 2;
  return new Device*[2]{&devices()[0], &devices()[1]};
}

void urma_free_device_list(Device** list) {
  const std::lock_guard lock(world().mutex);
  --world().lists;
  delete[] list;
}

EidInfo* urma_get_eid_list(Device* /*device*/, uint32_t* count) {
  const std::lock_guard lock(world().mutex);
  ++world().lists;
  auto* list = new EidInfo[*count = kEidCount];
  for (uint32_t i = 0; i < kEidCount; ++i) list[i] = eid_at(i);
  return list;
}

void urma_free_eid_list(EidInfo* list) {
  const std::lock_guard lock(world().mutex);
  --world().lists;
  delete[] list;
}

int urma_query_device(Device* /*device*/, std::byte* attr) {
  using namespace device_attr;
  const auto put = [&](size_t offset, auto value) {
    std::memcpy(attr + offset, &value, sizeof value);
  };
  std::memset(attr, 0, has("25.12") ? kSizeIn2512 : kSize);
  put(kJfcDepth, limits().jfc_depth);
  put(kJfsDepth, limits().jfs_depth);
  put(kJfrDepth, limits().jfr_depth);
  for (const size_t offset : {kJfsSge, kJfsRsge, kJfrSge}) put(offset, uint32_t{1});
  put(kMsgSize, uint64_t{1} << 31U);
  put(kReadSize, limits().read_size);
  put(kWriteSize, limits().write_size);
  put(kTransMode, uint16_t{7});
  if (has("25.12") || has("bonded")) return 0;
  if (!has("only-ctp")) put(kPriorityInfo + 8 * kRtpPriority + 4, uint32_t{1});
  put(kPriorityInfo + 8 * kCtpPriority + 4, uint32_t{2});
  return 0;
}

Context* urma_create_context(Device* device, uint32_t eid_index) {
  const std::lock_guard lock(world().mutex);
  demand(device == &devices()[1], "only a UB device is opened");
  const uint32_t position = (eid_index - 3) / 2;
  demand(position < kEidCount && eid_at(position).eid_index == eid_index, "no such EID index");
  auto* context = new Context{eid_at(position).eid, std::random_device()(), -1, {}};
  world().contexts.insert(context);
  context->listen();
  return context;
}

int urma_delete_context(Context* context) {
  context->hang_up();
  const std::lock_guard lock(world().mutex);
  const auto is_its = [&](const auto& object) { return object.context == context; };
  demand(none(world().jfces, is_its) && none(world().jfcs, is_its) && none(world().jfrs, is_its) &&
             none(world().jetties, is_its) && none(world().segs, is_its) &&
             none(world().targets, is_its),
         "a context outlives what is made from it");
  return remove(world().contexts, context);
}

Jfce* urma_create_jfce(Context* context) {
  const std::lock_guard lock(world().mutex);
  return add(world().jfces,
             new Jfce{context, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE), {}});
}

int urma_delete_jfce(Jfce* jfce) {
  const std::lock_guard lock(world().mutex);
  demand(none(world().jfcs, [&](const Jfc& jfc) { return jfc.cfg.jfce == jfce; }),
         "a JFCE outlives its JFCs");
  close(jfce->fd);
  return remove(world().jfces, jfce);
}

Jfc* urma_create_jfc(Context* context, JfcCfg* cfg) {
  const std::lock_guard lock(world().mutex);
  demand(cfg->depth >= 1 && cfg->depth <= limits().jfc_depth, "a JFC's depth is within the limit");
  demand(cfg->flag == 0 && cfg->ceqn == 0 && world().jfces.contains(cfg->jfce),
         "a JFC has a JFCE, and no flags");
  return add(world().jfcs, new Jfc{context, *cfg, {}});
}

int urma_delete_jfc(Jfc* jfc) {
  const std::lock_guard lock(world().mutex);
  demand(jfc->promised == 0, "a JFC outlives its queues");
  demand(jfc->unacknowledged == 0, "each event is acknowledged");
  std::erase(jfc->cfg.jfce->events, jfc);
  return remove(world().jfcs, jfc);
}

Jfr* urma_create_jfr(Context* context, JfrCfg* cfg) {
  const std::lock_guard lock(world().mutex);
  demand(cfg->depth >= 1 && cfg->depth <= limits().jfr_depth, "a JFR's depth is within the limit");
  demand(cfg->id == 0 && cfg->trans_mode == kRm && cfg->max_sge == 1 && cfg->min_rnr_timer <= 31,
         "a JFR is in RM mode, with lists of one");
  demand_fresh_token(cfg->flag, cfg->token_value);
  promise(cfg->jfc, cfg->depth);
  return add(world().jfrs, new Jfr{context, *cfg, {}});
}

int urma_delete_jfr(Jfr* jfr) {
  const std::lock_guard lock(world().mutex);
  demand(none(world().jetties, [&](const Jetty& jetty) { return jetty.cfg.jfr == jfr; }),
         "a JFR outlives its jetties");
  promise(jfr->cfg.jfc, -jfr->cfg.depth);
  return remove(world().jfrs, jfr);
}

Jetty* urma_create_jetty(Context* context, JettyCfg* cfg) {
  const std::lock_guard lock(world().mutex);
  const JfsCfg& jfs = cfg->jfs_cfg;
  demand(cfg->id == 0 && cfg->flag == kShareJfr && cfg->jetty_grp == nullptr &&
             world().jfrs.contains(cfg->jfr),
         "a jetty shares a JFR");
  demand(cfg->jfc == nullptr || cfg->jfc == cfg->jfr->cfg.jfc, "receives complete in one JFC");
  demand(jfs.depth >= 1 && jfs.depth <= limits().jfs_depth, "a JFS's depth is within the limit");
  demand(jfs.trans_mode == kRm && jfs.max_sge == 1 && jfs.max_rsge == 1 && jfs.max_inline_data == 0,
         "a JFS is in RM mode, with lists of one");
  demand(jfs.flag == (kErrorSuspend | (has("bonded") ? kMultiPath : 0)),
         "a JFS suspends on errors, and has many paths if it is bonded");
  demand(jfs.priority <= 15 && jfs.rnr_retry <= 7 && jfs.err_timeout <= 31, "a JFS's ranges");
  promise(jfs.jfc, jfs.depth + 1);
  auto* jetty = new Jetty;
  jetty->context = context;
  jetty->id = {context->eid, context->uasid, world().next_id++};
  jetty->cfg = *cfg;
  jetty->engine = std::thread(&Jetty::run, jetty);
  return add(world().jetties, jetty);
}

int urma_modify_jetty(Jetty* jetty, JettyAttr* attr) {
  const std::lock_guard lock(world().mutex);
  demand(attr->mask == 2 && attr->state == 3, "a jetty changes only to the error state");
  jetty->is_in_error = true;
  shutdown(jetty->socket, SHUT_RDWR);
  jetty->has_work.notify_one();
  return 0;
}

int urma_delete_jetty(Jetty* jetty) {
  {
    const std::lock_guard lock(world().mutex);
    demand(jetty->posted == 0 || jetty->is_flushed, "a jetty is flushed before it is deleted");
    jetty->is_in_error = true;
    jetty->has_work.notify_one();
  }
  jetty->engine.join();
  const std::lock_guard lock(world().mutex);
  Jfc* jfc = jetty->cfg.jfs_cfg.jfc;
  std::erase_if(jfc->entries, [&](const Jfc::Entry& entry) { return entry.sender == jetty; });
  promise(jfc, -(jetty->cfg.jfs_cfg.depth + 1));
  close(jetty->socket);
  return remove(world().jetties, jetty);
}

int urma_get_tp_list(Context* context, GetTpCfg* cfg, uint32_t* count, uint64_t* handles) {
  const std::lock_guard lock(world().mutex);
  demand(!has("bonded"), "a bonded device has no get_tp_list");
  demand(*count >= 1 && (cfg->flag == 1 || cfg->flag == 2) && cfg->trans_mode == kRm &&
             cfg->local_eid == context->eid,
         "a TP is RTP or CTP, from the context's EID");
  *count = 1;
  *handles = uint64_t{context->uasid} << 32U | world().next_id++;
  world().tps[*handles] = *cfg;
  return 0;
}

TargetJetty* urma_import_jetty(Context* context, Rjetty* remote, uint32_t* token) {
  const std::lock_guard lock(world().mutex);
  demand(has("bonded"), "a device that is not bonded needs a TP");
  demand(remote->jetty_id.eid != context->eid, "a bonded device cannot loop back");
  remote->tp_type = kCtp;
  return import(context, remote, token, {});
}

TargetJetty* urma_import_jetty_ex(Context* context, Rjetty* remote, uint32_t* token,
                                  ActiveTpCfg* cfg) {
  const std::lock_guard lock(world().mutex);
  demand(!has("bonded"), "a bonded device has no import_jetty_ex");
  const auto tp = world().tps.extract(cfg->tp_handle);
  demand(tp && tp.mapped().peer_eid == remote->jetty_id.eid, "the TP leads to the target");
  demand(remote->tp_type == (tp.mapped().flag == 1 ? kCtp : kRtp), "the TP has the target's type");
  return import(context, remote, token, *cfg);
}

int urma_unimport_jetty(TargetJetty* target) {
  const std::lock_guard lock(world().mutex);
  demand(no_request([&](const Request& request) { return request.target == target; }),
         "a target outlives its requests");
  return remove(world().targets, target);
}

TargetSeg* urma_register_seg(Context* context, SegCfg* cfg) {
  const std::lock_guard lock(world().mutex);
  demand(cfg->va != 0 && cfg->va % 4096 == 0 && cfg->len > 0, "a segment starts at a page");
  demand((cfg->flag & ~7U) == (kSegRead | kSegWrite) && cfg->token_id == nullptr,
         "a segment allows reads and writes, and nothing else");
  demand_fresh_token(cfg->flag, cfg->token_value);
  if (has("no-memory") && cfg->len > 4096) return errno = ENOMEM, nullptr;
  const Seg seg{context->eid, context->uasid, cfg->va, cfg->len, cfg->flag, world().next_id++};
  return add(world().segs, new TargetSeg{seg, context, cfg->token_value, cfg->flag, false});
}

int urma_unregister_seg(TargetSeg* seg) {
  const std::lock_guard lock(world().mutex);
  demand(world().segs.contains(seg) && !seg->is_imported, "only our own segment is unregistered");
  return remove(world().segs, seg);
}

TargetSeg* urma_import_seg(Context* context, Seg* seg, uint32_t* token, uint64_t addr,
                           uint32_t flag) {
  const std::lock_guard lock(world().mutex);
  demand(token != nullptr && addr == 0, "a segment is imported with its token, and not mapped");
  demand(flag == kImportRead || flag == (kImportRead | kImportWrite), "writing needs reading");
  demand(world().segs.size() < 200, "imported segments do not pile up");
  const uint32_t planted = has("plant-token") ? 1 : 0;
  return add(world().segs, new TargetSeg{*seg, context, *token ^ planted, flag, true});
}

int urma_unimport_seg(TargetSeg* seg) {
  const std::lock_guard lock(world().mutex);
  demand(world().segs.contains(seg) && seg->is_imported, "only an imported segment is unimported");
  demand(no_request([&](const Request& request) { return request.remote == seg; }),
         "an imported segment outlives its requests");
  return remove(world().segs, seg);
}
}
#pragma GCC visibility pop

}  // namespace stand_in
