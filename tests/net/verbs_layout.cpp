// Compiles only if our declarations of libibverbs agree with its header.
#include <infiniband/verbs.h>

#include <type_traits>

#include "roce/verbs.h"

namespace sparsel::net::verbs {

#define SAME_AS(ours, field, theirs, their_field)                         \
  static_assert(offsetof(ours, field) == offsetof(theirs, their_field) && \
                sizeof(ours::field) == sizeof(std::declval<theirs>().their_field))
#define SAME(ours, theirs, field) SAME_AS(ours, field, theirs, field)
#define SAME_SIZE(ours, theirs) static_assert(sizeof(ours) == sizeof(theirs))

// NOLINTBEGIN(bugprone-sizeof-expression): some fields are pointers.
SAME_SIZE(Gid, ibv_gid);
SAME(Gid, ibv_gid, raw);
SAME_SIZE(GidEntry, ibv_gid_entry);
SAME(GidEntry, ibv_gid_entry, gid);
SAME(GidEntry, ibv_gid_entry, gid_index);
SAME(GidEntry, ibv_gid_entry, port_num);
SAME(GidEntry, ibv_gid_entry, gid_type);
static_assert(sizeof(PortAttributes) >= sizeof(ibv_port_attr));
SAME(PortAttributes, ibv_port_attr, state);
SAME(PortAttributes, ibv_port_attr, active_mtu);
SAME(PortAttributes, ibv_port_attr, max_msg_sz);
SAME_SIZE(Segment, ibv_sge);
SAME(Segment, ibv_sge, addr);
SAME(Segment, ibv_sge, length);
SAME(Segment, ibv_sge, lkey);
SAME_SIZE(SendRequest, ibv_send_wr);
SAME(SendRequest, ibv_send_wr, wr_id);
SAME(SendRequest, ibv_send_wr, next);
SAME(SendRequest, ibv_send_wr, sg_list);
SAME(SendRequest, ibv_send_wr, num_sge);
SAME(SendRequest, ibv_send_wr, opcode);
SAME(SendRequest, ibv_send_wr, send_flags);
SAME(SendRequest, ibv_send_wr, imm_data);
SAME_AS(SendRequest, remote_addr, ibv_send_wr, wr.rdma.remote_addr);
SAME_AS(SendRequest, rkey, ibv_send_wr, wr.rdma.rkey);
SAME_SIZE(ReceiveRequest, ibv_recv_wr);
SAME(ReceiveRequest, ibv_recv_wr, wr_id);
SAME(ReceiveRequest, ibv_recv_wr, next);
SAME(ReceiveRequest, ibv_recv_wr, sg_list);
SAME(ReceiveRequest, ibv_recv_wr, num_sge);
SAME_SIZE(Completion, ibv_wc);
SAME(Completion, ibv_wc, wr_id);
SAME(Completion, ibv_wc, status);
SAME(Completion, ibv_wc, imm_data);
SAME(MemoryRegion, ibv_mr, lkey);
SAME(MemoryRegion, ibv_mr, rkey);
SAME(CompletionChannel, ibv_comp_channel, fd);
SAME(CompletionQueue, ibv_cq, context);
SAME(QueuePair, ibv_qp, context);
SAME(QueuePair, ibv_qp, qp_num);
SAME_AS(Context, poll_cq, ibv_context, ops.poll_cq);
SAME_AS(Context, req_notify_cq, ibv_context, ops.req_notify_cq);
SAME_AS(Context, post_send, ibv_context, ops.post_send);
SAME_AS(Context, post_recv, ibv_context, ops.post_recv);
SAME_SIZE(Capacities, ibv_qp_cap);
SAME(Capacities, ibv_qp_cap, max_send_wr);
SAME(Capacities, ibv_qp_cap, max_recv_wr);
SAME(Capacities, ibv_qp_cap, max_send_sge);
SAME(Capacities, ibv_qp_cap, max_recv_sge);
SAME(Capacities, ibv_qp_cap, max_inline_data);
SAME_SIZE(QueuePairOptions, ibv_qp_init_attr);
SAME(QueuePairOptions, ibv_qp_init_attr, send_cq);
SAME(QueuePairOptions, ibv_qp_init_attr, recv_cq);
SAME(QueuePairOptions, ibv_qp_init_attr, cap);
SAME(QueuePairOptions, ibv_qp_init_attr, qp_type);
SAME_SIZE(GlobalRoute, ibv_global_route);
SAME(GlobalRoute, ibv_global_route, dgid);
SAME(GlobalRoute, ibv_global_route, sgid_index);
SAME(GlobalRoute, ibv_global_route, hop_limit);
SAME(GlobalRoute, ibv_global_route, traffic_class);
SAME_SIZE(Path, ibv_ah_attr);
SAME(Path, ibv_ah_attr, grh);
SAME(Path, ibv_ah_attr, sl);
SAME(Path, ibv_ah_attr, is_global);
SAME(Path, ibv_ah_attr, port_num);
SAME_SIZE(QueuePairAttributes, ibv_qp_attr);
SAME(QueuePairAttributes, ibv_qp_attr, qp_state);
SAME(QueuePairAttributes, ibv_qp_attr, path_mtu);
SAME(QueuePairAttributes, ibv_qp_attr, rq_psn);
SAME(QueuePairAttributes, ibv_qp_attr, sq_psn);
SAME(QueuePairAttributes, ibv_qp_attr, dest_qp_num);
SAME(QueuePairAttributes, ibv_qp_attr, qp_access_flags);
SAME(QueuePairAttributes, ibv_qp_attr, ah_attr);
SAME(QueuePairAttributes, ibv_qp_attr, pkey_index);
SAME(QueuePairAttributes, ibv_qp_attr, max_rd_atomic);
SAME(QueuePairAttributes, ibv_qp_attr, max_dest_rd_atomic);
SAME(QueuePairAttributes, ibv_qp_attr, min_rnr_timer);
SAME(QueuePairAttributes, ibv_qp_attr, port_num);
SAME(QueuePairAttributes, ibv_qp_attr, timeout);
SAME(QueuePairAttributes, ibv_qp_attr, retry_cnt);
SAME(QueuePairAttributes, ibv_qp_attr, rnr_retry);
// NOLINTEND(bugprone-sizeof-expression)

static_assert(kLocalWrite == IBV_ACCESS_LOCAL_WRITE);
static_assert(kRemoteWrite == IBV_ACCESS_REMOTE_WRITE);
static_assert(kRemoteRead == IBV_ACCESS_REMOTE_READ);
static_assert(kPortActive == IBV_PORT_ACTIVE);
static_assert(kGidRoceV2 == IBV_GID_TYPE_ROCE_V2);
static_assert(kReliableConnection == IBV_QPT_RC);
static_assert(kInit == IBV_QPS_INIT);
static_assert(kReadyToReceive == IBV_QPS_RTR);
static_assert(kReadyToSend == IBV_QPS_RTS);
static_assert(kWrite == IBV_WR_RDMA_WRITE);
static_assert(kWriteWithImmediate == IBV_WR_RDMA_WRITE_WITH_IMM);
static_assert(kRead == IBV_WR_RDMA_READ);
static_assert(kFenced == IBV_SEND_FENCE);
static_assert(kSignaled == IBV_SEND_SIGNALED);
static_assert(kSuccess == IBV_WC_SUCCESS);
static_assert(attribute::kState == IBV_QP_STATE);
static_assert(attribute::kAccess == IBV_QP_ACCESS_FLAGS);
static_assert(attribute::kPartition == IBV_QP_PKEY_INDEX);
static_assert(attribute::kPort == IBV_QP_PORT);
static_assert(attribute::kPath == IBV_QP_AV);
static_assert(attribute::kMtu == IBV_QP_PATH_MTU);
static_assert(attribute::kTimeout == IBV_QP_TIMEOUT);
static_assert(attribute::kRetries == IBV_QP_RETRY_CNT);
static_assert(attribute::kNotReadyRetries == IBV_QP_RNR_RETRY);
static_assert(attribute::kReceiveSequence == IBV_QP_RQ_PSN);
static_assert(attribute::kReadsAsked == IBV_QP_MAX_QP_RD_ATOMIC);
static_assert(attribute::kNotReadyPause == IBV_QP_MIN_RNR_TIMER);
static_assert(attribute::kSendSequence == IBV_QP_SQ_PSN);
static_assert(attribute::kReadsServed == IBV_QP_MAX_DEST_RD_ATOMIC);
static_assert(attribute::kDestination == IBV_QP_DEST_QPN);

/// What a calling convention sees of a type: any pointer is like another.
template <class T>
using Passed = std::conditional_t<std::is_pointer_v<T>, void*, T>;

template <class Result, class... Arguments>
auto as_passed(Result (*)(Arguments...)) -> Passed<Result> (*)(Passed<Arguments>...);

#define SAME_CALL(ours, theirs) \
  static_assert(std::is_same_v<decltype(as_passed(ours)), decltype(as_passed(theirs))>)

SAME_CALL(Library::get_device_list, ibv_get_device_list);
SAME_CALL(Library::free_device_list, ibv_free_device_list);
SAME_CALL(Library::open_device, ibv_open_device);
SAME_CALL(Library::close_device, ibv_close_device);
SAME_CALL(Library::query_gid_table, _ibv_query_gid_table);
SAME_CALL(Library::query_port, ibv_query_port);
SAME_CALL(Library::alloc_pd, ibv_alloc_pd);
SAME_CALL(Library::dealloc_pd, ibv_dealloc_pd);
SAME_CALL(Library::reg_mr, ibv_reg_mr);
SAME_CALL(Library::dereg_mr, ibv_dereg_mr);
SAME_CALL(Library::create_comp_channel, ibv_create_comp_channel);
SAME_CALL(Library::destroy_comp_channel, ibv_destroy_comp_channel);
SAME_CALL(Library::create_cq, ibv_create_cq);
SAME_CALL(Library::destroy_cq, ibv_destroy_cq);
SAME_CALL(Library::get_cq_event, ibv_get_cq_event);
SAME_CALL(Library::ack_cq_events, ibv_ack_cq_events);
SAME_CALL(Library::create_qp, ibv_create_qp);
SAME_CALL(Library::modify_qp, ibv_modify_qp);
SAME_CALL(Library::destroy_qp, ibv_destroy_qp);
SAME_CALL(Context::poll_cq, ibv_context_ops::poll_cq);
SAME_CALL(Context::req_notify_cq, ibv_context_ops::req_notify_cq);
SAME_CALL(Context::post_send, ibv_context_ops::post_send);
SAME_CALL(Context::post_recv, ibv_context_ops::post_recv);

}  // namespace sparsel::net::verbs
