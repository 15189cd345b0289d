/* HCOMM's control and data functions, served by NIC plugins. Link sparsel::net.
 *
 * The order is: create an endpoint, register memory, create channels, poll them until they are
 * ready, transfer, fence, destroy the channels, unregister, destroy the endpoint. */
#pragma once

#include "sparsel/net/types.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* The first call loads the plugins. Only ENDPOINT_LOC_TYPE_HOST is served. */
HcommResult HcommEndpointCreate(const EndpointDesc* desc, EndpointHandle* endpoint);
HcommResult HcommEndpointDestroy(EndpointHandle endpoint);

/* Starts to listen on a free port of the endpoint's address, once, and reports it. */
HcommResult HcommEndpointGetListenPort(EndpointHandle endpoint, uint32_t* port);

HcommResult HcommMemReg(EndpointHandle endpoint, const char* tag, const CommMem* mem,
                        HcommMemHandle* handle);
HcommResult HcommMemUnreg(EndpointHandle endpoint, HcommMemHandle handle);

/* Describes a region in bytes that the plugin owns. The caller carries them to the peer, where
 * importing them gives the region's address and size in its owner. */
HcommResult HcommMemExport(EndpointHandle endpoint, HcommMemHandle handle, void** desc,
                           uint32_t* len);
HcommResult HcommMemImport(EndpointHandle endpoint, const void* desc, uint32_t len, CommMem* mem);
HcommResult HcommMemUnimport(EndpointHandle endpoint, const void* desc, uint32_t len);

/* Returns at once, with all the channels or none. Polling may be what drives their handshakes, so
 * poll all pending channels together. One thread at a time may use a channel. */
HcommResult HcommChannelCreate(EndpointHandle endpoint, CommEngine engine, HcommChannelDesc* descs,
                               uint32_t count, ChannelHandle* channels);
HcommResult HcommChannelGetStatus(const ChannelHandle* channels, uint32_t count, int32_t* statuses);
HcommResult HcommChannelDestroy(const ChannelHandle* channels, uint32_t count);

/* These only post. A write's `dst` and a read's `src` are addresses in the peer. Each range must
 * lie inside one registered region (else HCCL_E_NOT_FOUND). A full queue gives HCCL_E_AGAIN. */
int32_t HcommWriteNbi(ChannelHandle channel, void* dst, const void* src, uint64_t bytes);
int32_t HcommReadNbi(ChannelHandle channel, void* dst, const void* src, uint64_t bytes);

/* Each notification satisfies one wait on its index, and follows all earlier writes. */
int32_t HcommWriteWithNotifyNbi(ChannelHandle channel, void* dst, const void* src, uint64_t bytes,
                                uint32_t notifyIdx);
int32_t HcommChannelNotifyRecord(ChannelHandle channel, uint32_t notifyIdx);
int32_t HcommChannelNotifyWait(ChannelHandle channel, uint32_t notifyIdx, uint32_t seconds);

/* Waits for all posted work. Only then may a source be reused, or read data be used. */
int32_t HcommChannelFence(ChannelHandle channel);

/* The same again. The bundled plugins ignore the thread. */
int32_t HcommWriteNbiOnThread(ThreadHandle thread, ChannelHandle channel, void* dst,
                              const void* src, uint64_t bytes);
int32_t HcommReadNbiOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                             uint64_t bytes);
int32_t HcommWriteWithNotifyNbiOnThread(ThreadHandle thread, ChannelHandle channel, void* dst,
                                        const void* src, uint64_t bytes, uint32_t notifyIdx);
int32_t HcommChannelNotifyRecordOnThread(ThreadHandle thread, ChannelHandle channel,
                                         uint32_t notifyIdx);
int32_t HcommChannelNotifyWaitOnThread(ThreadHandle thread, ChannelHandle channel,
                                       uint32_t notifyIdx, uint32_t seconds);
int32_t HcommChannelFenceOnThread(ThreadHandle thread, ChannelHandle channel);

/* The bundled plugins lack these. */
int32_t HcommWriteOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                           uint64_t bytes);
int32_t HcommWriteWithNotifyOnThread(ThreadHandle thread, ChannelHandle channel, void* dst,
                                     const void* src, uint64_t bytes, uint32_t notifyIdx);
int32_t HcommWriteReduceOnThread(ThreadHandle thread, ChannelHandle channel, void* dst,
                                 const void* src, uint64_t elements, HcommDataType dataType,
                                 HcommReduceOp reduceOp);
int32_t HcommWriteReduceWithNotifyOnThread(ThreadHandle thread, ChannelHandle channel, void* dst,
                                           const void* src, uint64_t elements,
                                           HcommDataType dataType, HcommReduceOp reduceOp,
                                           uint32_t notifyIdx);
int32_t HcommReadOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                          uint64_t bytes);
int32_t HcommReadReduceOnThread(ThreadHandle thread, ChannelHandle channel, void* dst,
                                const void* src, uint64_t elements, HcommDataType dataType,
                                HcommReduceOp reduceOp);
int32_t HcommChannelNotifyWaitOnThreadWithDefaultTimeout(ThreadHandle thread, ChannelHandle channel,
                                                         uint32_t notifyIdx);
int32_t HcommBatchTransferOnThread(ThreadHandle thread, ChannelHandle channel,
                                   const HcommBatchTransferDesc* descs, uint32_t count);
int32_t HcommChannelDrainOnThread(ThreadHandle thread, ChannelHandle channel);

/* Ours: what became of one plugin file. */
struct SparselNetPlugin {
  const char* path;
  const char* name;    /* Empty if it has none. */
  const char* skipped; /* Why it is not in use, or NULL. */
  uint32_t protocolCount;
  const CommProtocol* protocols; /* Those that it serves: a later plugin may have taken some. */
};

/* Loads the plugins, and lists them in that order. The list lasts as long as the process. */
HcommResult SparselNetGetPlugins(const struct SparselNetPlugin** plugins, uint32_t* count);

/* Why the plugin of this protocol cannot make an endpoint from `desc`, or for NULL, any on this
 * host. Gives NULL if it can, or does not say. The text lasts until the thread's next call. */
const char* SparselNetGetObstacle(CommProtocol protocol, const EndpointDesc* desc);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
