#include "roce/verbs.h"

#include "common/rdma.h"

namespace sparsel::net::verbs {
namespace {

Library open_library() {
  const DeviceLibrary file("libibverbs.so.1");
  Library ibv{};
  file.bind(ibv.get_device_list, "ibv_get_device_list");
  file.bind(ibv.free_device_list, "ibv_free_device_list");
  file.bind(ibv.open_device, "ibv_open_device");
  file.bind(ibv.close_device, "ibv_close_device");
  file.bind(ibv.query_gid_table, "_ibv_query_gid_table");
  file.bind(ibv.query_port, "ibv_query_port");
  file.bind(ibv.alloc_pd, "ibv_alloc_pd");
  file.bind(ibv.dealloc_pd, "ibv_dealloc_pd");
  file.bind(ibv.reg_mr, "ibv_reg_mr");
  file.bind(ibv.dereg_mr, "ibv_dereg_mr");
  file.bind(ibv.create_comp_channel, "ibv_create_comp_channel");
  file.bind(ibv.destroy_comp_channel, "ibv_destroy_comp_channel");
  file.bind(ibv.create_cq, "ibv_create_cq");
  file.bind(ibv.destroy_cq, "ibv_destroy_cq");
  file.bind(ibv.get_cq_event, "ibv_get_cq_event");
  file.bind(ibv.ack_cq_events, "ibv_ack_cq_events");
  file.bind(ibv.create_qp, "ibv_create_qp");
  file.bind(ibv.modify_qp, "ibv_modify_qp");
  file.bind(ibv.destroy_qp, "ibv_destroy_qp");
  return ibv;
}

}  // namespace

const Library& library() {
  static const Library kLibrary = open_library();
  return kLibrary;
}

}  // namespace sparsel::net::verbs
