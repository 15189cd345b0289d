/* An optional fourth export, which only sparsel's collectives use: ordered streams of bytes.
 *
 * It adds speed and nothing else. Without it, the collectives make their streams out of one-sided
 * writes, at the price of two threads and two copies. */
#pragma once

#include <poll.h>
#include <sys/uio.h>

#include "sparsel/net/plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#define SPARSEL_NET_STREAM_OPS_MAGIC_WORD 0x5350534fU
#define SPARSEL_NET_STREAM_OPS_VERSION 1U
#define SPARSEL_NET_STREAM_MAX_PEEK 131072U

/* No operation blocks, and memory need not be registered. Once the peer is gone, what it sent can
 * still be read, and after that the operations give an error. */
struct SparselNetStreamOps {
  CommAbiHeader header;

  /* As HcommNicPluginCreateChannel. The table needs only init, destroy and getStatus. */
  int32_t (*create)(void* endpointCtx, const HcommChannelDesc* desc, void** ctx,
                    HcommNicChannelOps** ops);

  /* Each moves what it can, which may be nothing. What is taken arrives with no further call. */
  int32_t (*send)(void* ctx, const struct iovec* parts, uint32_t count, uint64_t* taken);
  int32_t (*receive)(void* ctx, void* dst, uint64_t capacity, uint64_t* received);

  /* Gives what to poll until `readable` bytes are there (0: never) or, if `writable`, there is
   * room. May wake the caller early. HCCL_E_AGAIN means that there is no need to wait. */
  int32_t (*arm)(void* ctx, uint64_t readable, bool writable, struct pollfd* wait);

  /* Both or neither. `peek` lends the next `bytes` bytes, at most SPARSEL_NET_STREAM_MAX_PEEK, or
   * gives NULL until they are all there. `consume` drops them. */
  int32_t (*peek)(void* ctx, uint64_t bytes, const void** data);
  int32_t (*consume)(void* ctx, uint64_t bytes);
};

__attribute__((visibility("default"))) const struct SparselNetStreamOps*
SparselNetPluginGetStreamOps(void);

#ifdef __cplusplus
}
#endif
