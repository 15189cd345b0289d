/* A plugin with the one fault that the variable FAULT names. It writes each call to stderr. */
#include <sparsel/net/plugin.h>
#include <stdio.h>
#include <stdlib.h>

static bool has(const char* fault) {
  const char* chosen = getenv("FAULT");
  return chosen != NULL && strcmp(chosen, fault) == 0;
}

static int32_t init(void* ctx) {
  fprintf(stderr, "init %s;", (const char*)ctx);
  return has("init") ? HCCL_E_DRV : HCCL_SUCCESS;
}

static int32_t destroy(void* ctx) {
  fprintf(stderr, "destroy %s;", (const char*)ctx);
  return HCCL_SUCCESS;
}

__attribute__((unused)) static int32_t fence(void* ctx) {
  return ctx == NULL ? HCCL_E_PTR : HCCL_SUCCESS;
}

const HcommNicPluginInfo* HcommNicPluginGetInfo(void) {
  static HcommNicPluginInfo info = {
      .header = {HCOMM_NIC_PLUGIN_INFO_VERSION, HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD, 44, 0},
      .protocolCount = 2,
      .protocols = {COMM_PROTOCOL_ROCE, COMM_PROTOCOL_CUSTOM_BASE},
  };
  if (has("info magic")) info.header.magicWord = 0xbad;
  if (has("info version")) info.header.version = 2;
  if (has("info size")) info.header.size = 40;
  if (has("protocol count")) info.protocolCount = 5;
  if (has("protocol")) info.protocols[1] = 999;
  return has("no info") ? NULL : &info;
}

int32_t HcommNicPluginCreateEndpoint(const EndpointDesc* desc, void** ctx,
                                     HcommNicEndpointOps** ops) {
  static HcommNicEndpointOps table = {
      .header = {HCOMM_NIC_ENDPOINT_OPS_VERSION, HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD, 32, 0},
      .init = init,
      .destroy = destroy,
  };
  (void)desc;
  if (has("endpoint magic")) table.header.magicWord = 0xbad;
  if (has("endpoint layout")) table.header.size = 72;
  if (has("endpoint destroy")) table.destroy = NULL;
  *ctx = "endpoint";
  *ops = &table;
  return HCCL_SUCCESS;
}

#ifndef WITHOUT_CHANNELS
int32_t HcommNicPluginCreateChannel(void* endpointCtx, const HcommChannelDesc* desc, void** ctx,
                                    HcommNicChannelOps** ops) {
  static HcommNicChannelOps table = {
      .header = {HCOMM_NIC_CHANNEL_OPS_VERSION, HCOMM_NIC_CHANNEL_OPS_MAGIC_WORD, sizeof table, 0},
      .destroy = destroy,
      .fence = fence,
  };
  (void)endpointCtx;
  if (has("channel version")) table.header.version = 0;
  if (has("channel layout")) table.header.size = 112;
  if (has("channel short")) table.header.size = offsetof(HcommNicChannelOps, fence);
  fprintf(stderr, "channel v%u qos %d queues %d name %s;", desc->header.version, (int)desc->qos,
          (int)desc->roceAttr.queueNum, desc->channelName == NULL ? "none" : desc->channelName);
  *ctx = "channel";
  *ops = &table;
  return HCCL_SUCCESS;
}
#endif
