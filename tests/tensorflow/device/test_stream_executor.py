"""The callbacks of the C API that TensorFlow's own programs seldom or never reach."""

import ctypes
import re
import time
from ctypes import byref, c_int64, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from sparsel_tensorflow import _plugin

HEADER = "tensorflow/c/experimental/stream_executor/stream_executor.h"
LIBRARY = ctypes.CDLL(str(Path(tf.sysconfig.get_lib(), "libtensorflow_framework.so.2")))
LIBRARY.TF_NewStatus.restype = c_void_p


def words(count=64):
    return (c_uint64 * count)()


class Table:
    """A struct of a size, a free field and callbacks, which are named as in the header."""

    def __init__(self, struct):
        text = Path(tf.sysconfig.get_include(), HEADER).read_text()
        body = re.search(rf"typedef struct {struct} {{(.*?)}} {struct};", text, re.DOTALL)[1]
        self.names = re.findall(r"^  [\w*]+ \(\*(\w+)\)", body, re.MULTILINE)
        self.fields = words()

    def call(self, name, *arguments):
        """Each takes a device or a platform first, which ours ignore."""
        return ctypes.CFUNCTYPE(c_int64)(self.fields[2 + self.names.index(name)])(*arguments)

    def __getattr__(self, name):
        def checked(*arguments):
            status = c_void_p(LIBRARY.TF_NewStatus())
            result = self.call(name, None, *arguments, status)
            assert LIBRARY.TF_GetCode(status) == 0
            LIBRARY.TF_DeleteStatus(status)
            return result

        return checked


@pytest.fixture(scope="module")
def platform():
    functions, params, description = Table("SP_PlatformFns"), words(), words()
    params[4], params[5] = ctypes.addressof(description), ctypes.addressof(functions.fields)
    _plugin.library.sparsel_tensorflow_init_device(params, None)
    return functions


@pytest.fixture(scope="module")
def executor(platform):
    table, params = Table("SP_StreamExecutor"), words()
    params[2] = ctypes.addressof(table.fields)
    platform.create_stream_executor(params)
    return table


@pytest.fixture
def stream(executor):
    made = c_void_p()
    executor.create_stream(byref(made))
    yield made
    executor.destroy_stream(made)


def allocated(executor, size):
    memory = words()
    executor.allocate(c_uint64(size), c_int64(0), memory)
    return memory


def statistics(executor):
    stats = words()
    assert executor.get_allocator_stats(stats) & 0xFF
    return dict(zip(("allocations", "bytes", "peak"), stats[1:4], strict=True), limit=stats[6])


def test_statistics_follow_the_allocations(executor):
    before = statistics(executor)
    memory = allocated(executor, 4096)
    during = statistics(executor)
    executor.deallocate(memory)
    assert during["allocations"] == before["allocations"] + 1
    assert before["bytes"] + 4096 == during["bytes"] <= during["peak"]
    assert statistics(executor)["bytes"] == before["bytes"]
    assert allocated(executor, during["limit"] + 1)[2] == 0


def test_fills_and_synchronous_copies_come_in_order(executor, stream):
    first, second = allocated(executor, 16), allocated(executor, 16)
    host = np.arange(4, dtype=np.uint32)
    executor.sync_memcpy_htod(first, c_void_p(host.ctypes.data), c_uint64(16))
    executor.memset32(stream, first, ctypes.c_uint32(0xDEADBEEF), c_uint64(12))
    executor.memset(stream, first, ctypes.c_uint8(0xF1), c_uint64(8))
    executor.mem_zero(stream, first, c_uint64(4))
    executor.sync_memcpy_dtod(second, first, c_uint64(16))
    executor.sync_memcpy_dtoh(c_void_p(host.ctypes.data), second, c_uint64(16))
    executor.deallocate(first)
    executor.deallocate(second)
    assert host.tolist() == [0, 0xF1F1F1F1, 0xDEADBEEF, 3]


def test_a_timer_spans_a_host_callback(platform, executor, stream):
    timers, timer = Table("SP_TimerFns"), c_void_p()
    platform.create_timer_fns(timers.fields)
    sleep = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)(lambda *_: time.sleep(0.01))
    executor.create_timer(byref(timer))
    executor.start_timer(stream, timer)
    assert executor.host_callback(stream, sleep, None) & 0xFF
    executor.stop_timer(stream, timer)
    executor.get_stream_status(stream)
    assert timers.call("nanoseconds", timer) >= 9_000_000
    executor.destroy_timer(timer)
