/* The constants and structures of HCOMM's host NIC interface, as of HCOMM 9.2.0. Plain C11.
 *
 * Every enumeration is an int32_t with constants, since protocols go beyond the listed values. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* NOLINTBEGIN(modernize-use-using, modernize-use-nullptr, performance-enum-size): this is C. */

typedef int32_t HcommResult;
enum {
  HCCL_SUCCESS = 0,
  HCCL_E_PARA = 1,
  HCCL_E_PTR = 2,
  HCCL_E_MEMORY = 3,
  HCCL_E_INTERNAL = 4,
  HCCL_E_NOT_SUPPORT = 5,
  HCCL_E_NOT_FOUND = 6,
  HCCL_E_UNAVAIL = 7,
  HCCL_E_SYSCALL = 8,
  HCCL_E_TIMEOUT = 9,
  HCCL_E_OPEN_FILE_FAILURE = 10,
  HCCL_E_TCP_CONNECT = 11,
  HCCL_E_ROCE_CONNECT = 12,
  HCCL_E_TCP_TRANSFER = 13,
  HCCL_E_ROCE_TRANSFER = 14,
  HCCL_E_RUNTIME = 15,
  HCCL_E_DRV = 16,
  HCCL_E_PROFILING = 17,
  HCCL_E_CCE = 18,
  HCCL_E_NETWORK = 19,
  HCCL_E_AGAIN = 20,
  HCCL_E_REMOTE = 21,
  HCCL_E_SUSPENDING = 22,
  HCCL_E_OPRETRY_FAIL = 23,
  HCCL_E_OOM = 24,
  HCCL_E_IN_STATUS = 1041
};

typedef int32_t CommProtocol;
enum {
  COMM_PROTOCOL_RESERVED = -1,
  COMM_PROTOCOL_HCCS = 0,
  COMM_PROTOCOL_ROCE = 1,
  COMM_PROTOCOL_PCIE = 2,
  COMM_PROTOCOL_SIO = 3,
  COMM_PROTOCOL_UB_CTP = 4,
  COMM_PROTOCOL_UBC_CTP = 4,
  COMM_PROTOCOL_UBC_TP = 5,
  COMM_PROTOCOL_UB_MEM = 6,
  COMM_PROTOCOL_UBOE = 7,
  COMM_PROTOCOL_HCCS_ONLY = 8,
  COMM_PROTOCOL_UB_RTP = 9,
  COMM_PROTOCOL_UBG = 9,
  COMM_PROTOCOL_CUSTOM_BASE = 1000,
  /* Those of the bundled plugins. The RoCE one also serves COMM_PROTOCOL_ROCE. The UB one also
   * serves COMM_PROTOCOL_UB_CTP, and COMM_PROTOCOL_UBC_TP, which its own number means. */
  SPARSEL_NET_PROTOCOL_SHM = 21001,
  SPARSEL_NET_PROTOCOL_TCP = 21002,
  SPARSEL_NET_PROTOCOL_ROCE = 21003,
  SPARSEL_NET_PROTOCOL_UB = 21004
};

typedef int32_t CommAddrType;
enum {
  COMM_ADDR_TYPE_RESERVED = -1,
  COMM_ADDR_TYPE_IP_V4 = 0,
  COMM_ADDR_TYPE_IP_V6 = 1,
  COMM_ADDR_TYPE_ID = 2,
  COMM_ADDR_TYPE_EID = 3
};

typedef int32_t EndpointLocType;
enum { ENDPOINT_LOC_TYPE_RESERVED = -1, ENDPOINT_LOC_TYPE_DEVICE = 0, ENDPOINT_LOC_TYPE_HOST = 1 };

typedef int32_t CommMemType;
enum { COMM_MEM_TYPE_INVALID = -1, COMM_MEM_TYPE_DEVICE = 0, COMM_MEM_TYPE_HOST = 1 };

typedef int32_t HcommSocketRole;
enum {
  HCOMM_SOCKET_ROLE_RESERVED = -1,
  HCOMM_SOCKET_ROLE_CLIENT = 0,
  HCOMM_SOCKET_ROLE_SERVER = 1
};

typedef int32_t CommEngine;
enum {
  COMM_ENGINE_RESERVED = -1,
  COMM_ENGINE_CPU = 0,
  COMM_ENGINE_CPU_TS = 1,
  COMM_ENGINE_AICPU = 2,
  COMM_ENGINE_AICPU_TS = 3,
  COMM_ENGINE_AIV = 4,
  COMM_ENGINE_CCU = 5
};

/* Every status from FAILED on is a failure. */
enum {
  HCOMM_CHANNEL_STATUS_READY = 0,
  HCOMM_CHANNEL_STATUS_CONNECTING = 1,
  HCOMM_CHANNEL_STATUS_FAILED = 2,
  HCOMM_CHANNEL_STATUS_TIMEOUT = 3,
  HCOMM_CHANNEL_STATUS_RES_LOC_UNAVAIL = 4,
  HCOMM_CHANNEL_STATUS_RES_RMT_UNAVAIL = 5
};

typedef int32_t HcommReduceOp;
enum {
  HCOMM_REDUCE_SUM = 0,
  HCOMM_REDUCE_PROD = 1,
  HCOMM_REDUCE_MAX = 2,
  HCOMM_REDUCE_MIN = 3,
  HCOMM_REDUCE_RESERVED = 255
};

typedef int32_t HcommDataType;
enum {
  HCOMM_DATA_TYPE_INT8 = 0,
  HCOMM_DATA_TYPE_INT16 = 1,
  HCOMM_DATA_TYPE_INT32 = 2,
  HCOMM_DATA_TYPE_FP16 = 3,
  HCOMM_DATA_TYPE_FP32 = 4,
  HCOMM_DATA_TYPE_INT64 = 5,
  HCOMM_DATA_TYPE_UINT64 = 6,
  HCOMM_DATA_TYPE_UINT8 = 7,
  HCOMM_DATA_TYPE_UINT16 = 8,
  HCOMM_DATA_TYPE_UINT32 = 9,
  HCOMM_DATA_TYPE_FP64 = 10,
  HCOMM_DATA_TYPE_BFP16 = 11,
  HCOMM_DATA_TYPE_INT128 = 12,
  HCOMM_DATA_TYPE_HIF8 = 14,
  HCOMM_DATA_TYPE_FP8E4M3 = 15,
  HCOMM_DATA_TYPE_FP8E5M2 = 16,
  HCOMM_DATA_TYPE_FP8E8M0 = 17,
  HCOMM_DATA_TYPE_RESERVED = 255
};

typedef int32_t HcommTransferType;
enum {
  HCOMM_TRANSFER_TYPE_INVALID = -1,
  HCOMM_TRANSFER_TYPE_WRITE = 0,
  HCOMM_TRANSFER_TYPE_WRITE_REDUCE = 1,
  HCOMM_TRANSFER_TYPE_WRITE_WITH_NOTIFY = 2,
  HCOMM_TRANSFER_TYPE_WRITE_REDUCE_WITH_NOTIFY = 3,
  HCOMM_TRANSFER_TYPE_READ = 4,
  HCOMM_TRANSFER_TYPE_READ_REDUCE = 5,
  HCOMM_TRANSFER_TYPE_NOTIFY_RECORD = 6
};

#define HCOMM_CHANNEL_MAGIC_WORD 0x0fcf0f0fU
#define HCOMM_CHANNEL_VERSION 4U
#define HCOMM_CHANNEL_NAME_MAX_LEN 191U

typedef void* EndpointHandle;
typedef void* HcommMemHandle;
typedef void* HcommSocket;
typedef uint64_t ChannelHandle;
typedef uint64_t ThreadHandle;

/* Starts every structure that may grow. `size` is that of the whole structure. */
typedef struct CommAbiHeader {
  uint32_t version;
  uint32_t magicWord;
  uint32_t size;
  uint32_t reserved;
} CommAbiHeader;

typedef struct CommAddr {
  CommAddrType type;
  union {
    uint8_t raws[36];
    struct in_addr addr;
    struct in6_addr addr6;
    uint32_t id;
    uint8_t eid[16];
  };
} CommAddr;

typedef struct EndpointLoc {
  EndpointLocType locType;
  union {
    uint8_t raws[60];
    struct {
      uint32_t devPhyId;
      uint32_t superDevId;
      uint32_t serverIdx;
      uint32_t superPodIdx;
    } device;
    struct {
      uint32_t id;
    } host;
  };
} EndpointLoc;

typedef struct EndpointDesc {
  CommProtocol protocol;
  CommAddr commAddr;
  EndpointLoc loc;
  uint8_t raws[52];
} EndpointDesc;

typedef struct CommMem {
  CommMemType type;
  void* addr;
  uint64_t size;
} CommMem;

/* A field whose bits are all ones is unset. */
typedef struct HcommChannelDesc {
  CommAbiHeader header;
  EndpointDesc remoteEndpoint;
  uint32_t notifyNum;         /* Equal on both sides. */
  bool exchangeAllMems;       /* Offers the peer every registered region, not just memHandles. */
  HcommMemHandle* memHandles; /* The regions that the peer may reach. */
  uint32_t memHandleNum;
  HcommSocket socket;   /* Private to HCOMM. A plugin makes its own connection. */
  HcommSocketRole role; /* If unset, the side with the lower address is the server. */
  uint16_t port;        /* The server's. 0 means 60001. */
  union {
    uint8_t raws[128];
    struct {
      uint32_t queueNum;
      uint32_t retryCnt;
      uint32_t retryInterval;
      uint8_t tc;
      uint8_t sl;
      uint32_t qpThreshold;
      uint32_t cqAttrFlags;
      uint16_t* srcPortList;
    } roceAttr;
    struct {
      uint32_t qos;
    } hccsAttr;
    struct {
      uint32_t sqDepth;
    } ubAttr;
    struct {
      uint8_t pathMode;
    } ubMemAttr;
  };
  uint32_t qos;
  const char* channelName; /* Equal on both sides, or NULL. Tells parallel channels apart. */
} HcommChannelDesc;

typedef struct HcommBatchTransferDesc {
  HcommTransferType transType;
  uint8_t reserved[4];
  union {
    uint8_t raws[56];
    struct {
      uint64_t len;
      void* dst;
      void* src;
    } write, read;
    struct {
      uint64_t len;
      void* dst;
      void* src;
      uint32_t notifyIdx;
    } writeWithNotify;
    struct {
      uint64_t count;
      void* dst;
      void* src;
      HcommReduceOp reduceOp;
      HcommDataType dataType;
    } reduce;
    struct {
      uint64_t count;
      void* dst;
      void* src;
      HcommReduceOp reduceOp;
      HcommDataType dataType;
      uint32_t notifyIdx;
    } writeReduceWithNotify;
    struct {
      uint32_t notifyIdx;
    } notifyRecord;
  } transferInfo;
} HcommBatchTransferDesc;

/* Marks every field of `count` descriptors as unset. */
static inline HcommResult EndpointDescInit(EndpointDesc* descs, uint32_t count) {
  if (descs == NULL) return HCCL_E_PTR;
  memset(descs, 0xFF, count * sizeof *descs);
  return HCCL_SUCCESS;
}

/* Fills in the header, empties the counts and pointers, and marks the rest as unset. */
static inline HcommResult HcommChannelDescInit(HcommChannelDesc* descs, uint32_t count) {
  const CommAbiHeader header = {HCOMM_CHANNEL_VERSION, HCOMM_CHANNEL_MAGIC_WORD, sizeof *descs, 0};
  if (descs == NULL) return HCCL_E_PTR;
  memset(descs, 0xFF, count * sizeof *descs);
  for (HcommChannelDesc* desc = descs; desc != descs + count; ++desc) {
    desc->header = header;
    desc->notifyNum = 0;
    desc->exchangeAllMems = false;
    desc->memHandles = NULL;
    desc->memHandleNum = 0;
    desc->socket = NULL;
    desc->port = 0;
    desc->roceAttr.srcPortList = NULL;
    desc->channelName = NULL;
  }
  return HCCL_SUCCESS;
}

/* NOLINTEND(modernize-use-using, modernize-use-nullptr, performance-enum-size) */
