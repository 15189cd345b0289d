/* Every size and offset of the ABI. plugin.h includes this, so each plugin's build checks them. */
#pragma once

#include <assert.h>

#include "sparsel/net/plugin.h"

#define SPARSEL_SIZE(type, size, alignment) \
  static_assert(sizeof(type) == (size) && __alignof__(type) == (alignment), #type)
#define SPARSEL_OFFSET(type, offset, field) static_assert(offsetof(type, field) == (offset), #field)

SPARSEL_SIZE(CommAbiHeader, 16, 4);
SPARSEL_OFFSET(CommAbiHeader, 0, version);
SPARSEL_OFFSET(CommAbiHeader, 4, magicWord);
SPARSEL_OFFSET(CommAbiHeader, 8, size);
SPARSEL_OFFSET(CommAbiHeader, 12, reserved);

SPARSEL_SIZE(CommAddr, 40, 4);
SPARSEL_OFFSET(CommAddr, 0, type);
SPARSEL_OFFSET(CommAddr, 4, raws);
SPARSEL_OFFSET(CommAddr, 4, addr);
SPARSEL_OFFSET(CommAddr, 4, addr6);
SPARSEL_OFFSET(CommAddr, 4, id);
SPARSEL_OFFSET(CommAddr, 4, eid);

SPARSEL_SIZE(EndpointLoc, 64, 4);
SPARSEL_OFFSET(EndpointLoc, 0, locType);
SPARSEL_OFFSET(EndpointLoc, 4, raws);
SPARSEL_OFFSET(EndpointLoc, 4, device.devPhyId);
SPARSEL_OFFSET(EndpointLoc, 8, device.superDevId);
SPARSEL_OFFSET(EndpointLoc, 12, device.serverIdx);
SPARSEL_OFFSET(EndpointLoc, 16, device.superPodIdx);
SPARSEL_OFFSET(EndpointLoc, 4, host.id);

SPARSEL_SIZE(EndpointDesc, 160, 4);
SPARSEL_OFFSET(EndpointDesc, 0, protocol);
SPARSEL_OFFSET(EndpointDesc, 4, commAddr);
SPARSEL_OFFSET(EndpointDesc, 44, loc);
SPARSEL_OFFSET(EndpointDesc, 108, raws);

SPARSEL_SIZE(CommMem, 24, 8);
SPARSEL_OFFSET(CommMem, 0, type);
SPARSEL_OFFSET(CommMem, 8, addr);
SPARSEL_OFFSET(CommMem, 16, size);

SPARSEL_SIZE(HcommChannelDesc, 360, 8);
SPARSEL_OFFSET(HcommChannelDesc, 0, header);
SPARSEL_OFFSET(HcommChannelDesc, 16, remoteEndpoint);
SPARSEL_OFFSET(HcommChannelDesc, 176, notifyNum);
SPARSEL_OFFSET(HcommChannelDesc, 180, exchangeAllMems);
SPARSEL_OFFSET(HcommChannelDesc, 184, memHandles);
SPARSEL_OFFSET(HcommChannelDesc, 192, memHandleNum);
SPARSEL_OFFSET(HcommChannelDesc, 200, socket);
SPARSEL_OFFSET(HcommChannelDesc, 208, role);
SPARSEL_OFFSET(HcommChannelDesc, 212, port);
SPARSEL_OFFSET(HcommChannelDesc, 216, raws);
SPARSEL_OFFSET(HcommChannelDesc, 216, roceAttr.queueNum);
SPARSEL_OFFSET(HcommChannelDesc, 220, roceAttr.retryCnt);
SPARSEL_OFFSET(HcommChannelDesc, 224, roceAttr.retryInterval);
SPARSEL_OFFSET(HcommChannelDesc, 228, roceAttr.tc);
SPARSEL_OFFSET(HcommChannelDesc, 229, roceAttr.sl);
SPARSEL_OFFSET(HcommChannelDesc, 232, roceAttr.qpThreshold);
SPARSEL_OFFSET(HcommChannelDesc, 236, roceAttr.cqAttrFlags);
SPARSEL_OFFSET(HcommChannelDesc, 240, roceAttr.srcPortList);
SPARSEL_OFFSET(HcommChannelDesc, 216, hccsAttr.qos);
SPARSEL_OFFSET(HcommChannelDesc, 216, ubAttr.sqDepth);
SPARSEL_OFFSET(HcommChannelDesc, 216, ubMemAttr.pathMode);
SPARSEL_OFFSET(HcommChannelDesc, 344, qos);
SPARSEL_OFFSET(HcommChannelDesc, 352, channelName);

SPARSEL_SIZE(HcommBatchTransferDesc, 64, 8);
SPARSEL_OFFSET(HcommBatchTransferDesc, 0, transType);
SPARSEL_OFFSET(HcommBatchTransferDesc, 4, reserved);
SPARSEL_OFFSET(HcommBatchTransferDesc, 8, transferInfo.raws);
SPARSEL_OFFSET(HcommBatchTransferDesc, 8, transferInfo.write.len);
SPARSEL_OFFSET(HcommBatchTransferDesc, 16, transferInfo.write.dst);
SPARSEL_OFFSET(HcommBatchTransferDesc, 24, transferInfo.write.src);
SPARSEL_OFFSET(HcommBatchTransferDesc, 8, transferInfo.read.len);
SPARSEL_OFFSET(HcommBatchTransferDesc, 16, transferInfo.read.dst);
SPARSEL_OFFSET(HcommBatchTransferDesc, 24, transferInfo.read.src);
SPARSEL_OFFSET(HcommBatchTransferDesc, 8, transferInfo.writeWithNotify.len);
SPARSEL_OFFSET(HcommBatchTransferDesc, 16, transferInfo.writeWithNotify.dst);
SPARSEL_OFFSET(HcommBatchTransferDesc, 24, transferInfo.writeWithNotify.src);
SPARSEL_OFFSET(HcommBatchTransferDesc, 32, transferInfo.writeWithNotify.notifyIdx);
SPARSEL_OFFSET(HcommBatchTransferDesc, 8, transferInfo.reduce.count);
SPARSEL_OFFSET(HcommBatchTransferDesc, 16, transferInfo.reduce.dst);
SPARSEL_OFFSET(HcommBatchTransferDesc, 24, transferInfo.reduce.src);
SPARSEL_OFFSET(HcommBatchTransferDesc, 32, transferInfo.reduce.reduceOp);
SPARSEL_OFFSET(HcommBatchTransferDesc, 36, transferInfo.reduce.dataType);
SPARSEL_OFFSET(HcommBatchTransferDesc, 8, transferInfo.writeReduceWithNotify.count);
SPARSEL_OFFSET(HcommBatchTransferDesc, 16, transferInfo.writeReduceWithNotify.dst);
SPARSEL_OFFSET(HcommBatchTransferDesc, 24, transferInfo.writeReduceWithNotify.src);
SPARSEL_OFFSET(HcommBatchTransferDesc, 32, transferInfo.writeReduceWithNotify.reduceOp);
SPARSEL_OFFSET(HcommBatchTransferDesc, 36, transferInfo.writeReduceWithNotify.dataType);
SPARSEL_OFFSET(HcommBatchTransferDesc, 40, transferInfo.writeReduceWithNotify.notifyIdx);
SPARSEL_OFFSET(HcommBatchTransferDesc, 8, transferInfo.notifyRecord.notifyIdx);

SPARSEL_SIZE(HcommNicPluginInfo, 112, 8);
SPARSEL_OFFSET(HcommNicPluginInfo, 0, header);
SPARSEL_OFFSET(HcommNicPluginInfo, 16, name);
SPARSEL_OFFSET(HcommNicPluginInfo, 24, protocolCount);
SPARSEL_OFFSET(HcommNicPluginInfo, 28, protocols);
SPARSEL_OFFSET(HcommNicPluginInfo, 48, reserved);

SPARSEL_SIZE(HcommNicEndpointOps, 80, 8);
SPARSEL_OFFSET(HcommNicEndpointOps, 0, header);
SPARSEL_OFFSET(HcommNicEndpointOps, 16, init);
SPARSEL_OFFSET(HcommNicEndpointOps, 24, destroy);
SPARSEL_OFFSET(HcommNicEndpointOps, 32, registerMemory);
SPARSEL_OFFSET(HcommNicEndpointOps, 40, unregisterMemory);
SPARSEL_OFFSET(HcommNicEndpointOps, 48, memoryExport);
SPARSEL_OFFSET(HcommNicEndpointOps, 56, memoryImport);
SPARSEL_OFFSET(HcommNicEndpointOps, 64, memoryUnimport);
SPARSEL_OFFSET(HcommNicEndpointOps, 72, getListenPort);

SPARSEL_SIZE(HcommNicChannelOps, 208, 8);
SPARSEL_OFFSET(HcommNicChannelOps, 0, header);
SPARSEL_OFFSET(HcommNicChannelOps, 16, init);
SPARSEL_OFFSET(HcommNicChannelOps, 24, destroy);
SPARSEL_OFFSET(HcommNicChannelOps, 32, getStatus);
SPARSEL_OFFSET(HcommNicChannelOps, 40, writeNbi);
SPARSEL_OFFSET(HcommNicChannelOps, 48, writeNbiOnThread);
SPARSEL_OFFSET(HcommNicChannelOps, 56, writeOnThread);
SPARSEL_OFFSET(HcommNicChannelOps, 64, writeWithNotifyNbi);
SPARSEL_OFFSET(HcommNicChannelOps, 72, writeWithNotifyNbiOnThread);
SPARSEL_OFFSET(HcommNicChannelOps, 80, writeWithNotifyOnThread);
SPARSEL_OFFSET(HcommNicChannelOps, 88, writeReduceOnThread);
SPARSEL_OFFSET(HcommNicChannelOps, 96, writeReduceWithNotifyOnThread);
SPARSEL_OFFSET(HcommNicChannelOps, 104, readNbi);
SPARSEL_OFFSET(HcommNicChannelOps, 112, readNbiOnThread);
SPARSEL_OFFSET(HcommNicChannelOps, 120, readOnThread);
SPARSEL_OFFSET(HcommNicChannelOps, 128, readReduceOnThread);
SPARSEL_OFFSET(HcommNicChannelOps, 136, notifyRecord);
SPARSEL_OFFSET(HcommNicChannelOps, 144, notifyRecordOnThread);
SPARSEL_OFFSET(HcommNicChannelOps, 152, notifyWait);
SPARSEL_OFFSET(HcommNicChannelOps, 160, notifyWaitOnThread);
SPARSEL_OFFSET(HcommNicChannelOps, 168, notifyWaitOnThreadWithDefaultTimeout);
SPARSEL_OFFSET(HcommNicChannelOps, 176, batchTransferOnThread);
SPARSEL_OFFSET(HcommNicChannelOps, 184, fence);
SPARSEL_OFFSET(HcommNicChannelOps, 192, fenceOnThread);
SPARSEL_OFFSET(HcommNicChannelOps, 200, drainOnThread);

#undef SPARSEL_SIZE
#undef SPARSEL_OFFSET
