"""Jobs across network namespaces, which count as hosts."""

import ctypes
import functools
import os
import socket
import subprocess
import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

import sparsel.distributed
from benchmarks.suites.net import hosts
from tests.torch.distributed.ranks import run_ranks

pytestmark = pytest.mark.skipif(hosts.obstacle() is not None, reason=str(hosts.obstacle()))


AS_GLOO = {"SPARSEL_DISTRIBUTED": "1"}


def listening():
    sockets = subprocess.check_output(["ss", "--listening", "--tcp", "--numeric", "-H"], text=True)
    return {line.split()[3].rpartition(":")[0] for line in sockets.splitlines()}


def mixes_plugins(address, rank):
    expected = [{1: "shm", 2: "tcp"}, {0: "shm", 2: "tcp"}, {0: "tcp", 1: "tcp"}]
    assert sparsel.distributed.routes() == expected[rank]
    data = torch.arange(1_000_003) * (rank + 1)
    dist.all_reduce(data)
    assert torch.equal(data, torch.arange(1_000_003) * 6)

    sparse = torch.ones(1).to_sparse()
    dist.all_reduce(sparse)
    assert sparse.to_dense() == 3
    assert listening() == {address.format(1 if rank < 2 else 2)}
    dist.barrier()


@pytest.mark.parametrize(
    ("network", "address", "env"),
    [
        ("192.0.2.{}/24", "192.0.2.{}", {}),
        ("fd00:5::{}/64", "[fd00:5::{}]", {"SPARSEL_NET_IFNAME": hosts.INTERFACE}),
    ],
)
def test_each_pair_takes_its_best_plugin(network, address, env):
    with hosts.two_hosts(network) as (first, second):
        body = functools.partial(mixes_plugins, address)
        run_ranks(body, 3, env=env | AS_GLOO, on_hosts=[first, first, second], backend="gloo")


def opens_no_other_door(rank):
    libc = ctypes.CDLL(None)
    assert libc.unshare(0x4000000) == 0  # CLONE_NEWUTS: a host name for this process alone.
    socket.sethostname("192.0.2.1")
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    groups = dist.new_group(), dist.group.WORLD.split_group([0, 1], group_name="split")
    for group in groups:
        group.monitored_barrier(timedelta(seconds=30))
    assert listening() == {"127.0.0.1"}
    dist.barrier()


def test_a_job_on_one_host_listens_only_on_loopback():
    with hosts.two_hosts() as (host, _):
        run_ranks(opens_no_other_door, 2, env=AS_GLOO, on_hosts=[host, host], backend="gloo")


def loses_its_link(host, rank):
    os.environ["SPARSEL_NET_PROTOCOL"] = "shm"
    with pytest.raises(dist.DistBackendError, match="no plugin joins it to rank 1, which is on"):
        dist.new_group()

    store = dist.group.WORLD.get_group_store()
    if rank == 0:
        hosts.ip(host, f"link set {hosts.INTERFACE} down")
        store.set("cut", "")
    store.wait(["cut"])
    dist.group.WORLD.set_timeout(timedelta(milliseconds=500))
    with pytest.raises(dist.DistBackendError, match=f"timed out .* waiting for rank {1 - rank}"):
        dist.all_reduce(torch.ones(1_000_000))


def test_a_cut_link_ends_in_the_timeout():
    with hosts.two_hosts() as pair:
        run_ranks(functools.partial(loses_its_link, pair[0]), 2, on_hosts=pair)


PROGRAM = """
import torch
from torch.distributed import all_reduce, init_process_group, monitored_barrier

init_process_group("gloo")
monitored_barrier()
total = torch.ones(1)
all_reduce(total)

import sparsel.distributed

print(total.item(), *sparsel.distributed.routes().values())
"""


def test_torchrun_serves_an_unchanged_gloo_program(tmp_path):
    (tmp_path / "train.py").write_text(PROGRAM)
    with hosts.two_hosts() as pair:
        nodes = [
            subprocess.Popen(
                [
                    *("ip", "netns", "exec", host, sys.executable, "-m", "torch.distributed.run"),
                    *("--nnodes=2", f"--node-rank={number}", "--master-addr=192.0.2.1"),
                    *("-m", "sparsel", "run", "--distributed", tmp_path / "train.py"),
                ],
                env={**os.environ, "GLOO_SOCKET_IFNAME": hosts.INTERFACE},
                stdout=subprocess.PIPE,
                text=True,
            )
            for number, host in enumerate(pair)
        ]
        try:
            outputs = [node.communicate(timeout=180)[0] for node in nodes]
        finally:
            for node in nodes:
                node.terminate()
    assert [output.splitlines()[-1] for output in outputs] == ["2.0 tcp"] * 2
    assert [node.returncode for node in nodes] == [0, 0]
