"""These tests run in .venv-tf, with sparsel_tensorflow switched on: `make test-tensorflow`."""

import importlib

import pytest

from tests.tensorflow.cpu.stock import Stock

pytest.register_assert_rewrite("tests.tensorflow.cpu.comparing")


@pytest.fixture(scope="session")
def stock():
    process = Stock()
    yield process
    process.close()


@pytest.fixture(scope="session", autouse=True)
def _switched_on():
    importlib.import_module("sparsel_tensorflow")
