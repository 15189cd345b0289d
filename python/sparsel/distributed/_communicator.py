"""One native group, through the C functions of src/net/python_api.cpp."""

import _signal  # type: ignore[import-not-found]
import ctypes
import itertools
import os
import struct
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from enum import IntEnum

from torch.distributed import DistBackendError

from sparsel import _native

ANY_RANK = -1


class Collective(IntEnum):
    """In the order of src/net/group/signature.h."""

    BARRIER = 0
    BROADCAST = 1
    ALL_TO_ALL = 2
    ALL_GATHER = 3
    GATHER = 4
    SCATTER = 5
    ALL_REDUCE = 6
    REDUCE = 7
    REDUCE_SCATTER = 8


class _Interrupted(Exception):
    """Ctrl-C has ended the wait for a message, which is still in progress."""


_ERRORS = {b"A": ValueError, b"I": _Interrupted, b"G": DistBackendError}


class _Buffer(ctypes.Structure):
    _fields_ = (("data", c_char_p), ("bytes", c_size_t))


_AllGather = ctypes.CFUNCTYPE(c_bool, c_void_p, c_size_t, POINTER(_Buffer))
_net = _native.net()


def _function(name: str, result: type | None, *arguments: type) -> Callable:
    function = getattr(_net, f"sparsel_{name}")
    function.restype, function.argtypes = result, arguments
    return function


_create = _function(
    "group_create",
    c_char_p,
    c_int,
    c_int,
    c_int64,
    c_char_p,
    c_char_p,
    _AllGather,
    c_bool,
    c_void_p,
)
_destroy = _function("group_destroy", None, c_void_p)
_abort = _function("group_abort", None, c_void_p, c_char_p)
_skip = _function("group_skip", None, c_void_p, c_int)
_route = _function("group_route", c_char_p, c_void_p, c_int)
_address = _function("group_address", c_char_p, c_void_p)
_run = _function("group_run", c_char_p, c_void_p, c_char_p, c_char_p, c_int64, c_bool)
_post = _function(
    "group_post", c_char_p, c_void_p, c_bool, c_void_p, c_size_t, c_int, c_int64, c_char_p, c_void_p
)
_is_done = _function("group_is_done", c_bool, c_void_p, c_void_p)
_wait = _function("group_wait", c_char_p, c_void_p, c_void_p, c_int64, c_void_p)
_destroy_ticket = _function("ticket_destroy", None, c_void_p)


def _check(message: bytes | None) -> None:
    if message is not None:
        raise _ERRORS[message[:1]](f"sparsel: {message[1:].decode(errors='replace')}")


def handles_ctrl_c() -> bool:
    """Whether this thread would run a handler of the program's own, which may want to go on."""
    handler = _signal.getsignal(_signal.SIGINT)  # That of `signal` takes several microseconds.
    is_custom = handler is not _signal.default_int_handler and callable(handler)
    return is_custom and threading.current_thread() is threading.main_thread()


class Ticket:
    """A send or a receive that has been posted."""

    def __init__(self) -> None:
        self.handle = c_void_p()
        self.peer: int | None = None  # Known once it has succeeded.
        weakref.finalize(self, _destroy_ticket, self.handle).atexit = False


class Communicator:
    """The native group ends with the last reference, so never during a call."""

    def __init__(
        self,
        rank: int,
        size: int,
        timeout_ms: int,
        interface: str,
        meeting_host: str,
        all_gather: Callable[[bytes], Sequence[bytes]],
    ) -> None:
        entries: list[bytes] = []  # Kept here while the native side reads them.
        errors: list[BaseException] = []

        def meet(own: int, length: int, everyones: Sequence[_Buffer]) -> bool:
            try:
                entries[:] = all_gather(ctypes.string_at(own, length))
                for peer, entry in enumerate(entries):
                    everyones[peer].data, everyones[peer].bytes = entry, len(entry)
            except BaseException as error:  # It cannot pass through C.
                errors.append(error)
                return False
            return True

        handle = c_void_p()
        names = os.fsencode(interface), os.fsencode(meeting_host)
        message = _create(
            rank, size, timeout_ms, *names, _AllGather(meet), not handles_ctrl_c(), byref(handle)
        )
        if errors:
            raise errors.pop()
        try:
            _check(message)
        except _Interrupted as error:  # The main thread has had its KeyboardInterrupt by now.
            raise DistBackendError(*error.args) from None
        self._handle = handle
        self.pid = os.getpid()
        # The memory of each message in flight, whether or not anyone still holds its ticket.
        self._in_flight: dict[Ticket, object] = {}
        weakref.finalize(self, self._end, handle, self.pid, self._in_flight).atexit = False

    @staticmethod
    def _end(handle: c_void_p, pid: int, _memory_to_outlast_it: object) -> None:
        if pid == os.getpid():  # A forked child has none of its threads.
            _destroy(handle)

    def route(self, peer: int) -> str:
        return os.fsdecode(_route(self._handle, peer))

    def address(self) -> str:
        return _address(self._handle).decode()

    def abort(self, reason: str) -> None:
        _abort(self._handle, reason.encode())

    def skip(self, count: int) -> None:
        _skip(self._handle, count)

    def run(
        self,
        collective: Collective,
        inputs: list[int],
        outputs: list[int],
        type_name: bytes,
        arithmetic: tuple[int, int],
        root: int,
        timeout_ms: int,
    ) -> None:
        """The lists hold an address and a size in bytes for each buffer."""
        layout = f"6i{len(inputs) + len(outputs)}Q"
        counts = len(inputs) // 2, len(outputs) // 2
        call = struct.pack(layout, collective, *arithmetic, root, *counts, *inputs, *outputs)
        ends_on_ctrl_c = _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler
        _check(_run(self._handle, call, type_name, timeout_ms, ends_on_ctrl_c))

    def meet(self, purpose: bytes, timeout_ms: int) -> None:
        """A barrier that pairs only with one of the same purpose."""
        self.run(Collective.BROADCAST, [], [0, 0], purpose, (0, 0), 0, timeout_ms)

    def post(
        self, sends: bool, buffer: list[int], owner: object, peer: int, tag: int, type_name: bytes
    ) -> Ticket:
        self.settle(2)  # The oldest only, so that posting many at once takes no quadratic time.
        ticket = Ticket()
        _check(_post(self._handle, sends, *buffer, peer, tag, type_name, byref(ticket.handle)))
        self._in_flight[ticket] = owner
        return ticket

    def settle(self, count: int | None = None) -> None:
        """Notes the outcome of messages that are over."""
        for ticket in list(itertools.islice(self._in_flight, count)):
            if self.is_done(ticket):
                with suppress(DistBackendError):
                    self.wait(ticket, 0)
                self._in_flight.pop(ticket, None)

    def is_done(self, ticket: Ticket) -> bool:
        return bool(_is_done(self._handle, ticket.handle))

    def wait(self, ticket: Ticket, timeout_ms: int) -> None:
        peer = c_int(ANY_RANK)
        while peer.value == ANY_RANK:
            with suppress(_Interrupted):  # Python now runs the handler, which may raise.
                _check(_wait(self._handle, ticket.handle, timeout_ms, byref(peer)))
        ticket.peer = peer.value
        self._in_flight.pop(ticket, None)
