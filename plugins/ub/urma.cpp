#include "ub/urma.h"

#include "common/rdma.h"

namespace sparsel::net::urma {
namespace {

Library open_library() {
  const DeviceLibrary file("liburma.so.0");
  Library urma{};
  file.bind(urma.get_tp_list, "urma_get_tp_list");  // Releases without it have other layouts.
  file.bind(urma.get_device_list, "urma_get_device_list");
  file.bind(urma.free_device_list, "urma_free_device_list");
  file.bind(urma.get_eid_list, "urma_get_eid_list");
  file.bind(urma.free_eid_list, "urma_free_eid_list");
  file.bind(urma.query_device, "urma_query_device");
  file.bind(urma.create_context, "urma_create_context");
  file.bind(urma.delete_context, "urma_delete_context");
  file.bind(urma.create_jfce, "urma_create_jfce");
  file.bind(urma.delete_jfce, "urma_delete_jfce");
  file.bind(urma.create_jfc, "urma_create_jfc");
  file.bind(urma.delete_jfc, "urma_delete_jfc");
  file.bind(urma.create_jfr, "urma_create_jfr");
  file.bind(urma.delete_jfr, "urma_delete_jfr");
  file.bind(urma.create_jetty, "urma_create_jetty");
  file.bind(urma.modify_jetty, "urma_modify_jetty");
  file.bind(urma.delete_jetty, "urma_delete_jetty");
  file.bind(urma.import_jetty, "urma_import_jetty");
  file.bind(urma.import_jetty_ex, "urma_import_jetty_ex");
  file.bind(urma.unimport_jetty, "urma_unimport_jetty");
  file.bind(urma.register_seg, "urma_register_seg");
  file.bind(urma.unregister_seg, "urma_unregister_seg");
  file.bind(urma.import_seg, "urma_import_seg");
  file.bind(urma.unimport_seg, "urma_unimport_seg");
  file.bind(urma.post_jetty_send_wr, "urma_post_jetty_send_wr");
  file.bind(urma.post_jetty_recv_wr, "urma_post_jetty_recv_wr");
  file.bind(urma.poll_jfc, "urma_poll_jfc");
  file.bind(urma.rearm_jfc, "urma_rearm_jfc");
  file.bind(urma.wait_jfc, "urma_wait_jfc");
  file.bind(urma.ack_jfc, "urma_ack_jfc");

  // It is never stopped, since it does not count its users.
  int (*init)(std::array<uint64_t, 2>*) = nullptr;
  file.bind(init, "urma_init");
  std::array<uint64_t, 2> options{};
  const int result = init(&options);
  if (result != 0 && result != kAlreadyStarted) {
    throw Error(HCCL_E_UNAVAIL, "liburma has no driver: urma_init gave ", result);
  }
  return urma;
}

}  // namespace

const Library& library() {
  static const Library kLibrary = open_library();
  return kLibrary;
}

}  // namespace sparsel::net::urma
