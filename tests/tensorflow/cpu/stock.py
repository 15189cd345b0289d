"""Runs the tests' functions under stock TensorFlow, in one other process."""

import importlib
import os
import pickle
import subprocess
import sys
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from tests.processes import ROOT


class Stock:
    """`stock(function, *arguments)` returns what the function returns there, or raises its error.

    The function is one of a module's own, or a `partial` of one. That process imports the module
    with SPARSEL_DISABLE=1, so an `import sparsel_tensorflow` in it takes nothing over.
    """

    def __init__(self):
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(theirs.fileno())],
                cwd=ROOT,
                env={**os.environ, "SPARSEL_DISABLE": "1"},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )

    def __call__(self, function, *arguments, **options):
        self._connection.send((function, arguments, options))
        result, error = self._connection.recv()
        if error is not None:
            raise error
        return result

    def close(self):
        self._connection.close()
        self._process.kill()
        self._process.wait()


def _serve(connection):
    importlib.import_module("tensorflow")  # While the tests' own process does the same.
    while True:
        try:
            message = connection.recv_bytes()
        except EOFError:
            return
        try:
            function, arguments, options = pickle.loads(message)
            connection.send((function(*arguments, **options), None))
        except Exception as error:
            connection.send((None, _sendable(error)))


def _sendable(error):
    """TensorFlow's errors refer to the operation that failed, which cannot be pickled."""
    return type(error)(None, None, error.message) if hasattr(error, "node_def") else error


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
