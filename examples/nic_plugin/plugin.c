/* A complete NIC plugin, as small as it can be: each operation is one blocking request on a TCP
 * socket, which a thread of the peer's answers. IPv4 only. docs/plugins.md is its guide. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <errno.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <semaphore.h>
#include <sparsel/net/plugin.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { MAX_REGIONS = 64, MAX_NOTIFIES = 64, MAX_SOCKETS = 1 << 16, NO_NOTIFY = -1 };

typedef struct Channel Channel;

typedef struct {
  struct sockaddr_in address;
  int listener;
  pthread_t acceptor;
  pthread_rwlock_t memory_lock;
  CommMem regions[MAX_REGIONS]; /* A free one has size 0. */
  pthread_mutex_t channel_lock;
  Channel* servers; /* The channels that expect a connection. */
} Endpoint;

typedef struct {
  char name[HCOMM_CHANNEL_NAME_MAX_LEN + 1];
  char server_asks; /* Which of the channel's two sockets this is. */
} Greeting;

struct Channel {
  Endpoint* endpoint;
  Channel* next;
  bool is_server;
  struct sockaddr_in server;
  Greeting greeting;
  _Atomic int asking, answering; /* Sockets, or -1. */
  pthread_t answerer;
  uint32_t notify_count;
  sem_t notifications[MAX_NOTIFIES];
};

typedef struct {
  char* address;
  uint64_t bytes;
  int32_t is_read, notify;
} Request;

/* Sockets. A forked child closes them, or it would hide its parent's death from the peers. */

static _Atomic bool is_ours[MAX_SOCKETS];

static int own(int socket) {
  if (socket >= MAX_SOCKETS) close(socket);
  if (socket < 0 || socket >= MAX_SOCKETS) return -1;
  is_ours[socket] = true;
  return socket;
}

static void release(int socket) {
  if (socket >= 0 && atomic_exchange(&is_ours[socket], false)) close(socket);
}

static void release_all(void) {
  for (int socket = 0; socket < MAX_SOCKETS; ++socket) release(socket);
}

__attribute__((constructor)) static void on_load(void) { pthread_atfork(NULL, NULL, release_all); }

static bool put(int socket, const void* data, size_t bytes) {
  for (const char* next = data; bytes > 0;) {
    const ssize_t sent = send(socket, next, bytes, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) next += sent, bytes -= sent;
  }
  return true;
}

static bool get(int socket, void* data, size_t bytes) {
  for (char* next = data; bytes > 0;) {
    const ssize_t received = recv(socket, next, bytes, 0);
    if (received == 0 || (received < 0 && errno != EINTR)) return false;
    if (received > 0) next += received, bytes -= received;
  }
  return true;
}

static void set_patience(int socket, time_t seconds) {
  const struct timeval timeout = {seconds, 0};
  setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
}

/* Memory */

static bool is_registered(const Endpoint* endpoint, const void* address, uint64_t bytes) {
  for (const CommMem* r = endpoint->regions; r != endpoint->regions + MAX_REGIONS; ++r) {
    const uint64_t offset = (uintptr_t)address - (uintptr_t)r->addr;
    if (bytes <= r->size && offset <= r->size - bytes) return true;
  }
  return bytes == 0;
}

static int32_t register_memory(void* ctx, const CommMem* memory, const char* tag, void** handle) {
  Endpoint* endpoint = ctx;
  (void)tag;
  if (memory->type != COMM_MEM_TYPE_HOST || memory->size == 0) return HCCL_E_PARA;
  pthread_rwlock_wrlock(&endpoint->memory_lock);
  int index = 0;
  while (index < MAX_REGIONS && endpoint->regions[index].size > 0) ++index;
  if (index < MAX_REGIONS) *handle = memcpy(&endpoint->regions[index], memory, sizeof *memory);
  pthread_rwlock_unlock(&endpoint->memory_lock);
  return index < MAX_REGIONS ? HCCL_SUCCESS : HCCL_E_MEMORY;
}

static int32_t unregister_memory(void* ctx, void* handle) {
  Endpoint* endpoint = ctx;
  pthread_rwlock_wrlock(&endpoint->memory_lock);
  ((CommMem*)handle)->size = 0;
  pthread_rwlock_unlock(&endpoint->memory_lock);
  return HCCL_SUCCESS;
}

static int32_t export_memory(void* ctx, void* handle, void** desc, uint32_t* len) {
  (void)ctx;
  *desc = handle;
  *len = sizeof(CommMem);
  return HCCL_SUCCESS;
}

static int32_t import_memory(void* ctx, const void* desc, uint32_t len, CommMem* out) {
  (void)ctx;
  if (len != sizeof *out) return HCCL_E_PARA;
  memcpy(out, desc, len);
  return HCCL_SUCCESS;
}

static int32_t unimport_memory(void* ctx, const void* desc, uint32_t len) {
  CommMem unused;
  return import_memory(ctx, desc, len, &unused);
}

/* Transfers */

/* Serves the peer until it goes, or asks for what it may not have. */
static void* answer(void* ctx) {
  Channel* channel = ctx;
  Endpoint* endpoint = channel->endpoint;
  const int socket = channel->answering;
  Request request;
  while (get(socket, &request, sizeof request)) {
    if (request.notify != NO_NOTIFY && (uint32_t)request.notify >= channel->notify_count) break;
    pthread_rwlock_rdlock(&endpoint->memory_lock);
    const bool done = is_registered(endpoint, request.address, request.bytes) &&
                      (request.is_read ? put(socket, request.address, request.bytes)
                                       : get(socket, request.address, request.bytes));
    pthread_rwlock_unlock(&endpoint->memory_lock);
    if (!done || !put(socket, "!", 1)) break;
    if (request.notify != NO_NOTIFY) sem_post(&channel->notifications[request.notify]);
  }
  shutdown(socket, SHUT_RDWR);
  return NULL;
}

static int32_t ask(Channel* channel, Request request, void* local) {
  pthread_rwlock_rdlock(&channel->endpoint->memory_lock);
  const bool is_known = is_registered(channel->endpoint, local, request.bytes);
  pthread_rwlock_unlock(&channel->endpoint->memory_lock);
  if (!is_known) return HCCL_E_NOT_FOUND;
  const int socket = channel->asking;
  char receipt;
  const bool done =
      put(socket, &request, sizeof request) &&
      (request.is_read ? get(socket, local, request.bytes) : put(socket, local, request.bytes)) &&
      get(socket, &receipt, 1);
  return done ? HCCL_SUCCESS : HCCL_E_NETWORK;
}

static int32_t write_nbi(void* ctx, void* dst, const void* src, uint64_t bytes) {
  return ask(ctx, (Request){dst, bytes, false, NO_NOTIFY}, (void*)src);
}

static int32_t read_nbi(void* ctx, void* dst, const void* src, uint64_t bytes) {
  return ask(ctx, (Request){(void*)src, bytes, true, NO_NOTIFY}, dst);
}

static int32_t write_notify(void* ctx, void* dst, const void* src, uint64_t bytes, uint32_t index) {
  if (index >= ((Channel*)ctx)->notify_count) return HCCL_E_PARA;
  return ask(ctx, (Request){dst, bytes, false, (int32_t)index}, (void*)src);
}

static int32_t notify_record(void* ctx, uint32_t index) {
  return write_notify(ctx, NULL, NULL, 0, index);
}

static int32_t notify_wait(void* ctx, uint32_t index, uint32_t seconds) {
  Channel* channel = ctx;
  if (index >= channel->notify_count || seconds == 0) return HCCL_E_PARA;
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += seconds;
  while (sem_timedwait(&channel->notifications[index], &deadline) != 0) {
    if (errno != EINTR) return HCCL_E_TIMEOUT;
  }
  return HCCL_SUCCESS;
}

/* Every operation was complete when it returned. */
static int32_t fence(void* ctx) { return ctx == NULL ? HCCL_E_PTR : HCCL_SUCCESS; }

#define ON_THREAD(function, parameters, ...)                                      \
  static int32_t function##_on_thread parameters { /* NOLINT(bugprone-macro-*) */ \
    (void)thread;                                                                 \
    return function(__VA_ARGS__);                                                 \
  }
ON_THREAD(write_nbi, (void* c, ThreadHandle thread, void* d, const void* s, uint64_t n), c, d, s, n)
ON_THREAD(read_nbi, (void* c, ThreadHandle thread, void* d, const void* s, uint64_t n), c, d, s, n)
ON_THREAD(write_notify,
          (void* c, ThreadHandle thread, void* d, const void* s, uint64_t n, uint32_t i), c, d, s,
          n, i)
ON_THREAD(notify_record, (void* c, ThreadHandle thread, uint32_t i), c, i)
ON_THREAD(notify_wait, (void* c, ThreadHandle thread, uint32_t i, uint32_t t), c, i, t)
ON_THREAD(fence, (void* c, ThreadHandle thread), c)

/* Connecting */

static void adopt(Channel* channel, int socket, bool is_for_asking) {
  const int on = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  set_patience(socket, 0);
  if (is_for_asking) {
    channel->asking = socket;
  } else {
    channel->answering = socket;
    pthread_create(&channel->answerer, NULL, answer, channel);
  }
}

/* Hands a connection to the channel that it names. The name is the secret, so others are dropped.
 */
static void admit(Endpoint* endpoint, int socket) {
  Greeting greeting;
  set_patience(socket, 1);
  const bool has_greeted = get(socket, &greeting, sizeof greeting);
  pthread_mutex_lock(&endpoint->channel_lock);
  Channel* channel = has_greeted ? endpoint->servers : NULL;
  while (channel != NULL &&
         (memcmp(channel->greeting.name, greeting.name, sizeof greeting.name) != 0 ||
          (greeting.server_asks ? channel->asking : channel->answering) >= 0)) {
    channel = channel->next;
  }
  if (channel != NULL && put(socket, "!", 1)) {
    adopt(channel, socket, greeting.server_asks);
  } else {
    release(socket);
  }
  pthread_mutex_unlock(&endpoint->channel_lock);
}

static void* accept_all(void* ctx) {
  Endpoint* endpoint = ctx;
  while (true) {
    const int socket = own(accept4(endpoint->listener, NULL, NULL, SOCK_CLOEXEC));
    if (socket >= 0) admit(endpoint, socket);
    if (socket < 0 && errno == EINVAL) return NULL; /* The listener was shut down. */
  }
}

static void try_to_connect(Channel* channel, bool is_for_asking) {
  const int attempt = own(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  char welcome;
  channel->greeting.server_asks = (char)!is_for_asking;
  if (connect(attempt, (struct sockaddr*)&channel->server, sizeof channel->server) == 0 &&
      put(attempt, &channel->greeting, sizeof channel->greeting) && get(attempt, &welcome, 1)) {
    adopt(channel, attempt, is_for_asking);
  } else {
    release(attempt);
  }
}

static int32_t get_status(void* ctx, int32_t* status) {
  Channel* channel = ctx;
  if (!channel->is_server && channel->asking < 0) try_to_connect(channel, true);
  if (!channel->is_server && channel->answering < 0) try_to_connect(channel, false);
  const bool is_ready = channel->asking >= 0 && channel->answering >= 0;
  *status = is_ready ? HCOMM_CHANNEL_STATUS_READY : HCOMM_CHANNEL_STATUS_CONNECTING;
  return HCCL_SUCCESS;
}

static int32_t start_listening(void* ctx) {
  Endpoint* endpoint = ctx;
  struct sockaddr* address = (struct sockaddr*)&endpoint->address;
  socklen_t size = sizeof endpoint->address;
  endpoint->listener = own(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (bind(endpoint->listener, address, size) == 0 && listen(endpoint->listener, SOMAXCONN) == 0 &&
      getsockname(endpoint->listener, address, &size) == 0 &&
      pthread_create(&endpoint->acceptor, NULL, accept_all, endpoint) == 0) {
    return HCCL_SUCCESS;
  }
  release(endpoint->listener);
  endpoint->listener = -1;
  return HCCL_E_SYSCALL;
}

static int32_t get_listen_port(void* ctx, uint32_t* port) {
  *port = ntohs(((Endpoint*)ctx)->address.sin_port);
  return HCCL_SUCCESS;
}

static int32_t destroy_channel(void* ctx) {
  Channel* channel = ctx;
  pthread_mutex_lock(&channel->endpoint->channel_lock);
  Channel** link = &channel->endpoint->servers;
  while (*link != NULL && *link != channel) link = &(*link)->next;
  if (*link != NULL) *link = channel->next;
  pthread_mutex_unlock(&channel->endpoint->channel_lock);
  if (channel->answering >= 0) {
    shutdown(channel->answering, SHUT_RDWR);
    pthread_join(channel->answerer, NULL);
    release(channel->answering);
  }
  release(channel->asking);
  free(channel);
  return HCCL_SUCCESS;
}

static int32_t destroy_endpoint(void* ctx) {
  Endpoint* endpoint = ctx;
  if (endpoint->listener >= 0) {
    shutdown(endpoint->listener, SHUT_RDWR);
    pthread_join(endpoint->acceptor, NULL);
    release(endpoint->listener);
  }
  free(endpoint);
  return HCCL_SUCCESS;
}

/* The three exports */

const HcommNicPluginInfo* HcommNicPluginGetInfo(void) {
  static const HcommNicPluginInfo info = {
      .header = {HCOMM_NIC_PLUGIN_INFO_VERSION, HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD, sizeof info, 0},
      .name = "example",
      .protocolCount = 1,
      .protocols = {COMM_PROTOCOL_CUSTOM_BASE + 42},
  };
  return &info;
}

int32_t HcommNicPluginCreateEndpoint(const EndpointDesc* desc, void** ctx,
                                     HcommNicEndpointOps** ops) {
  static HcommNicEndpointOps table = {
      .header = {HCOMM_NIC_ENDPOINT_OPS_VERSION, HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD, sizeof table,
                 0},
      .init = start_listening,
      .destroy = destroy_endpoint,
      .registerMemory = register_memory,
      .unregisterMemory = unregister_memory,
      .memoryExport = export_memory,
      .memoryImport = import_memory,
      .memoryUnimport = unimport_memory,
      .getListenPort = get_listen_port,
  };
  if (desc->commAddr.type != COMM_ADDR_TYPE_IP_V4) return HCCL_E_NOT_SUPPORT;
  Endpoint* endpoint = calloc(1, sizeof *endpoint);
  if (endpoint == NULL) return HCCL_E_MEMORY;
  endpoint->address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = desc->commAddr.addr};
  pthread_rwlock_init(&endpoint->memory_lock, NULL);
  pthread_mutex_init(&endpoint->channel_lock, NULL);
  *ctx = endpoint;
  *ops = &table;
  return HCCL_SUCCESS;
}

int32_t HcommNicPluginCreateChannel(void* endpointCtx, const HcommChannelDesc* desc, void** ctx,
                                    HcommNicChannelOps** ops) {
  static HcommNicChannelOps table = {
      .header = {HCOMM_NIC_CHANNEL_OPS_VERSION, HCOMM_NIC_CHANNEL_OPS_MAGIC_WORD, sizeof table, 0},
      .destroy = destroy_channel,
      .getStatus = get_status,
      .writeNbi = write_nbi,
      .writeNbiOnThread = write_nbi_on_thread,
      .writeWithNotifyNbi = write_notify,
      .writeWithNotifyNbiOnThread = write_notify_on_thread,
      .readNbi = read_nbi,
      .readNbiOnThread = read_nbi_on_thread,
      .notifyRecord = notify_record,
      .notifyRecordOnThread = notify_record_on_thread,
      .notifyWait = notify_wait,
      .notifyWaitOnThread = notify_wait_on_thread,
      .fence = fence,
      .fenceOnThread = fence_on_thread,
  };
  Endpoint* endpoint = endpointCtx;
  const bool is_server = desc->role == HCOMM_SOCKET_ROLE_SERVER;
  /* Only with roles, and only on the port that getListenPort reports. */
  if (desc->role == HCOMM_SOCKET_ROLE_RESERVED || desc->notifyNum > MAX_NOTIFIES ||
      (is_server && htons(desc->port) != endpoint->address.sin_port)) {
    return HCCL_E_NOT_SUPPORT;
  }
  Channel* channel = calloc(1, sizeof *channel);
  if (channel == NULL) return HCCL_E_MEMORY;
  channel->endpoint = endpoint;
  channel->is_server = is_server;
  channel->server = (struct sockaddr_in){.sin_family = AF_INET,
                                         .sin_port = htons(desc->port),
                                         .sin_addr = desc->remoteEndpoint.commAddr.addr};
  if (desc->channelName != NULL) {
    strncpy(channel->greeting.name, desc->channelName, HCOMM_CHANNEL_NAME_MAX_LEN);
  }
  channel->asking = channel->answering = -1;
  channel->notify_count = desc->notifyNum;
  for (uint32_t i = 0; i < desc->notifyNum; ++i) sem_init(&channel->notifications[i], 0, 0);
  if (is_server) {
    pthread_mutex_lock(&endpoint->channel_lock);
    channel->next = endpoint->servers;
    endpoint->servers = channel;
    pthread_mutex_unlock(&endpoint->channel_lock);
  }
  *ctx = channel;
  *ops = &table;
  return HCCL_SUCCESS;
}
