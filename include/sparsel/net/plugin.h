/* What a NIC plugin exports: layout B of HCOMM's plugin ABI. docs/plugins.md is the guide. */
#pragma once

#include "sparsel/net/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using): this is C. */

#define HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD 0x0fcf0f1fU
#define HCOMM_NIC_PLUGIN_INFO_VERSION 1U
#define HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD 0x0fcf0f2fU
#define HCOMM_NIC_ENDPOINT_OPS_VERSION 1U
#define HCOMM_NIC_CHANNEL_OPS_MAGIC_WORD 0x0fcf0f3fU
#define HCOMM_NIC_CHANNEL_OPS_VERSION 1U
#define HCOMM_NIC_PLUGIN_MAX_PROTOCOLS 4U

/* List one protocol from COMM_PROTOCOL_CUSTOM_BASE on. Loaders of the older layout A, whose tables
 * have the same magic and version but other slots, then refuse the plugin instead of crashing. */
typedef struct HcommNicPluginInfo {
  CommAbiHeader header;
  const char* name; /* May be NULL. */
  uint32_t protocolCount;
  CommProtocol protocols[HCOMM_NIC_PLUGIN_MAX_PROTOCOLS];
  uint64_t reserved[8];
} HcommNicPluginInfo;

/* In both tables `destroy` is required. An absent `init` succeeds, and any other absent operation
 * gives HCCL_E_NOT_SUPPORT. api.h has each operation's contract. */
typedef struct HcommNicEndpointOps {
  CommAbiHeader header;
  int32_t (*init)(void* ctx);
  int32_t (*destroy)(void* ctx);
  int32_t (*registerMemory)(void* ctx, const CommMem* mem, const char* tag, void** handle);
  int32_t (*unregisterMemory)(void* ctx, void* handle);
  int32_t (*memoryExport)(void* ctx, void* handle, void** desc, uint32_t* len);
  int32_t (*memoryImport)(void* ctx, const void* desc, uint32_t len, CommMem* out);
  int32_t (*memoryUnimport)(void* ctx, const void* desc, uint32_t len);
  int32_t (*getListenPort)(void* ctx, uint32_t* port);
} HcommNicEndpointOps;

typedef struct HcommNicChannelOps {
  CommAbiHeader header;
  int32_t (*init)(void* ctx);
  int32_t (*destroy)(void* ctx);
  int32_t (*getStatus)(void* ctx, int32_t* status);
  int32_t (*writeNbi)(void* ctx, void* dst, const void* src, uint64_t bytes);
  int32_t (*writeNbiOnThread)(void* ctx, ThreadHandle thread, void* dst, const void* src,
                              uint64_t bytes);
  int32_t (*writeOnThread)(void* ctx, ThreadHandle thread, void* dst, const void* src,
                           uint64_t bytes);
  int32_t (*writeWithNotifyNbi)(void* ctx, void* dst, const void* src, uint64_t bytes,
                                uint32_t notifyIdx);
  int32_t (*writeWithNotifyNbiOnThread)(void* ctx, ThreadHandle thread, void* dst, const void* src,
                                        uint64_t bytes, uint32_t notifyIdx);
  int32_t (*writeWithNotifyOnThread)(void* ctx, ThreadHandle thread, void* dst, const void* src,
                                     uint64_t bytes, uint32_t notifyIdx);
  int32_t (*writeReduceOnThread)(void* ctx, ThreadHandle thread, void* dst, const void* src,
                                 uint64_t elements, HcommDataType dataType, HcommReduceOp reduceOp);
  int32_t (*writeReduceWithNotifyOnThread)(void* ctx, ThreadHandle thread, void* dst,
                                           const void* src, uint64_t elements,
                                           HcommDataType dataType, HcommReduceOp reduceOp,
                                           uint32_t notifyIdx);
  int32_t (*readNbi)(void* ctx, void* dst, const void* src, uint64_t bytes);
  int32_t (*readNbiOnThread)(void* ctx, ThreadHandle thread, void* dst, const void* src,
                             uint64_t bytes);
  int32_t (*readOnThread)(void* ctx, ThreadHandle thread, void* dst, const void* src,
                          uint64_t bytes);
  int32_t (*readReduceOnThread)(void* ctx, ThreadHandle thread, void* dst, const void* src,
                                uint64_t elements, HcommDataType dataType, HcommReduceOp reduceOp);
  int32_t (*notifyRecord)(void* ctx, uint32_t notifyIdx);
  int32_t (*notifyRecordOnThread)(void* ctx, ThreadHandle thread, uint32_t notifyIdx);
  int32_t (*notifyWait)(void* ctx, uint32_t notifyIdx, uint32_t seconds);
  int32_t (*notifyWaitOnThread)(void* ctx, ThreadHandle thread, uint32_t notifyIdx,
                                uint32_t seconds);
  int32_t (*notifyWaitOnThreadWithDefaultTimeout)(void* ctx, ThreadHandle thread,
                                                  uint32_t notifyIdx);
  int32_t (*batchTransferOnThread)(void* ctx, ThreadHandle thread,
                                   const HcommBatchTransferDesc* descs, uint32_t count);
  int32_t (*fence)(void* ctx);
  int32_t (*fenceOnThread)(void* ctx, ThreadHandle thread);
  int32_t (*drainOnThread)(void* ctx, ThreadHandle thread);
} HcommNicChannelOps;

#pragma GCC visibility push(default)

/* The result must last as long as the process. */
const HcommNicPluginInfo* HcommNicPluginGetInfo(void);

int32_t HcommNicPluginCreateEndpoint(const EndpointDesc* desc, void** ctx,
                                     HcommNicEndpointOps** ops);

/* Must not wait for the peer. `desc` is temporary: copy what you keep. */
int32_t HcommNicPluginCreateChannel(void* endpointCtx, const HcommChannelDesc* desc, void** ctx,
                                    HcommNicChannelOps** ops);

/* Ours, and optional: why no endpoint can be made from `desc`, or for NULL, why none can on this
 * host. Gives NULL if nothing is in the way. The text lasts until the thread's next call. */
const char* SparselNetPluginGetObstacle(const EndpointDesc* desc);

#pragma GCC visibility pop

/* NOLINTEND(modernize-use-using) */

#ifdef __cplusplus
}
#endif

#include "sparsel/net/layout.h"
