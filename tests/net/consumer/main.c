#include <sparsel/net/api.h>

int main(void) {
  EndpointDesc desc;
  EndpointDescInit(&desc, 1);
  desc.protocol = SPARSEL_NET_PROTOCOL_TCP;
  desc.commAddr.type = COMM_ADDR_TYPE_IP_V4;
  desc.commAddr.addr.s_addr = htonl(INADDR_LOOPBACK);
  desc.loc.locType = ENDPOINT_LOC_TYPE_HOST;

  EndpointHandle endpoint = NULL;
  const HcommResult result = HcommEndpointCreate(&desc, &endpoint);
  return result == HCCL_SUCCESS ? HcommEndpointDestroy(endpoint) : result;
}
