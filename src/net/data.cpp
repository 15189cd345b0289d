// The data functions, which forward to the channel's table unchecked.
#include "net/handles.h"
#include "sparsel/net/api.h"

namespace {

using Ops = HcommNicChannelOps;

template <auto Op, class... Arguments>
int32_t forward(ChannelHandle handle, Arguments... arguments) {
  return sparsel::net::channel_of(handle).call(Op, arguments...);
}

}  // namespace

int32_t HcommWriteNbi(ChannelHandle channel, void* dst, const void* src, uint64_t bytes) {
  return forward<&Ops::writeNbi>(channel, dst, src, bytes);
}

int32_t HcommWriteNbiOnThread(ThreadHandle thread, ChannelHandle channel, void* dst,
                              const void* src, uint64_t bytes) {
  return forward<&Ops::writeNbiOnThread>(channel, thread, dst, src, bytes);
}

int32_t HcommWriteOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                           uint64_t bytes) {
  return forward<&Ops::writeOnThread>(channel, thread, dst, src, bytes);
}

int32_t HcommWriteWithNotifyNbi(ChannelHandle channel, void* dst, const void* src, uint64_t bytes,
                                uint32_t notifyIdx) {
  return forward<&Ops::writeWithNotifyNbi>(channel, dst, src, bytes, notifyIdx);
}

int32_t HcommWriteWithNotifyNbiOnThread(ThreadHandle thread, ChannelHandle channel, void* dst,
                                        const void* src, uint64_t bytes, uint32_t notifyIdx) {
  return forward<&Ops::writeWithNotifyNbiOnThread>(channel, thread, dst, src, bytes, notifyIdx);
}

int32_t HcommWriteWithNotifyOnThread(ThreadHandle thread, ChannelHandle channel, void* dst,
                                     const void* src, uint64_t bytes, uint32_t notifyIdx) {
  return forward<&Ops::writeWithNotifyOnThread>(channel, thread, dst, src, bytes, notifyIdx);
}

int32_t HcommWriteReduceOnThread(ThreadHandle thread, ChannelHandle channel, void* dst,
                                 const void* src, uint64_t elements, HcommDataType dataType,
                                 HcommReduceOp reduceOp) {
  return forward<&Ops::writeReduceOnThread>(channel, thread, dst, src, elements, dataType,
                                            reduceOp);
}

int32_t HcommWriteReduceWithNotifyOnThread(ThreadHandle thread, ChannelHandle channel, void* dst,
                                           const void* src, uint64_t elements,
                                           HcommDataType dataType, HcommReduceOp reduceOp,
                                           uint32_t notifyIdx) {
  return forward<&Ops::writeReduceWithNotifyOnThread>(channel, thread, dst, src, elements, dataType,
                                                      reduceOp, notifyIdx);
}

int32_t HcommReadNbi(ChannelHandle channel, void* dst, const void* src, uint64_t bytes) {
  return forward<&Ops::readNbi>(channel, dst, src, bytes);
}

int32_t HcommReadNbiOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                             uint64_t bytes) {
  return forward<&Ops::readNbiOnThread>(channel, thread, dst, src, bytes);
}

int32_t HcommReadOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                          uint64_t bytes) {
  return forward<&Ops::readOnThread>(channel, thread, dst, src, bytes);
}

int32_t HcommReadReduceOnThread(ThreadHandle thread, ChannelHandle channel, void* dst,
                                const void* src, uint64_t elements, HcommDataType dataType,
                                HcommReduceOp reduceOp) {
  return forward<&Ops::readReduceOnThread>(channel, thread, dst, src, elements, dataType, reduceOp);
}

int32_t HcommChannelNotifyRecord(ChannelHandle channel, uint32_t notifyIdx) {
  return forward<&Ops::notifyRecord>(channel, notifyIdx);
}

int32_t HcommChannelNotifyRecordOnThread(ThreadHandle thread, ChannelHandle channel,
                                         uint32_t notifyIdx) {
  return forward<&Ops::notifyRecordOnThread>(channel, thread, notifyIdx);
}

int32_t HcommChannelNotifyWait(ChannelHandle channel, uint32_t notifyIdx, uint32_t seconds) {
  return forward<&Ops::notifyWait>(channel, notifyIdx, seconds);
}

int32_t HcommChannelNotifyWaitOnThread(ThreadHandle thread, ChannelHandle channel,
                                       uint32_t notifyIdx, uint32_t seconds) {
  return forward<&Ops::notifyWaitOnThread>(channel, thread, notifyIdx, seconds);
}

int32_t HcommChannelNotifyWaitOnThreadWithDefaultTimeout(ThreadHandle thread, ChannelHandle channel,
                                                         uint32_t notifyIdx) {
  return forward<&Ops::notifyWaitOnThreadWithDefaultTimeout>(channel, thread, notifyIdx);
}

int32_t HcommBatchTransferOnThread(ThreadHandle thread, ChannelHandle channel,
                                   const HcommBatchTransferDesc* descs, uint32_t count) {
  return forward<&Ops::batchTransferOnThread>(channel, thread, descs, count);
}

int32_t HcommChannelFence(ChannelHandle channel) { return forward<&Ops::fence>(channel); }

int32_t HcommChannelFenceOnThread(ThreadHandle thread, ChannelHandle channel) {
  return forward<&Ops::fenceOnThread>(channel, thread);
}

int32_t HcommChannelDrainOnThread(ThreadHandle thread, ChannelHandle channel) {
  return forward<&Ops::drainOnThread>(channel, thread);
}
