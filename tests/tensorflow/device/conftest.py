"""These tests run in .venv-tf, in a process of their own, as the device takes default placement.

Its streams sleep at random, so that a missing wait fails. SPARSEL_BACKEND=gpu-emulator or gpu runs
them on the GPU runtime.
"""

import contextlib
import os

import pytest
import tensorflow as tf

import sparsel_tensorflow
from tests.tensorflow.cpu.stock import Stock

os.environ.setdefault("_SPARSEL_STREAM_DELAYS", "0")
sparsel_tensorflow.enable_device(memory_limit=1 << 30)
tf.config.set_soft_device_placement(False)


@pytest.fixture(scope="session")
def stock():
    with contextlib.closing(Stock()) as process:
        yield process


@pytest.fixture
def soft_placement():
    """As in a user's program."""
    tf.config.set_soft_device_placement(True)
    yield
    tf.config.set_soft_device_placement(False)
