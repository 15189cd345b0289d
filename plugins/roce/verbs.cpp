#include "roce/verbs.h"

#include <dlfcn.h>

#include "net/support/error.h"

namespace sparsel::net::verbs {
namespace {

Library open_library() {
  void* handle = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw Error(HCCL_E_UNAVAIL, dlerror());
  const auto bind = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(handle, name));
    if (function == nullptr) throw Error(HCCL_E_UNAVAIL, "libibverbs is too old to have ", name);
  };
  Library ibv{};
  bind(ibv.get_device_list, "ibv_get_device_list");
  bind(ibv.free_device_list, "ibv_free_device_list");
  bind(ibv.open_device, "ibv_open_device");
  bind(ibv.close_device, "ibv_close_device");
  bind(ibv.query_gid_table, "_ibv_query_gid_table");
  bind(ibv.query_port, "ibv_query_port");
  bind(ibv.alloc_pd, "ibv_alloc_pd");
  bind(ibv.dealloc_pd, "ibv_dealloc_pd");
  bind(ibv.reg_mr, "ibv_reg_mr");
  bind(ibv.dereg_mr, "ibv_dereg_mr");
  bind(ibv.create_comp_channel, "ibv_create_comp_channel");
  bind(ibv.destroy_comp_channel, "ibv_destroy_comp_channel");
  bind(ibv.create_cq, "ibv_create_cq");
  bind(ibv.destroy_cq, "ibv_destroy_cq");
  bind(ibv.get_cq_event, "ibv_get_cq_event");
  bind(ibv.ack_cq_events, "ibv_ack_cq_events");
  bind(ibv.create_qp, "ibv_create_qp");
  bind(ibv.modify_qp, "ibv_modify_qp");
  bind(ibv.destroy_qp, "ibv_destroy_qp");
  return ibv;
}

}  // namespace

const Library& library() {
  static const Library kLibrary = open_library();
  return kLibrary;
}

}  // namespace sparsel::net::verbs
