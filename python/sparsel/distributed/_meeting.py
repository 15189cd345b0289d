"""How the ranks of a new group find each other in torch's store."""

import itertools
import os
import secrets
import time
from collections.abc import Callable
from datetime import timedelta

import torch.distributed as dist

from sparsel.distributed._communicator import Communicator
from sparsel.distributed._work import milliseconds

_LONGEST_PAUSE = 0.05  # seconds


def connect(store: dist.Store, rank: int, size: int, timeout: timedelta) -> Communicator:
    innermost = getattr(store, "_underlying_non_prefix_store", store)
    host = getattr(innermost, "host", os.environ.get("MASTER_ADDR", ""))
    interface = os.environ.get("SPARSEL_NET_IFNAME") or os.environ.get("GLOO_SOCKET_IFNAME", "")
    interface = interface.partition(",")[0]
    all_gather = _Meeting(store, rank, size, timeout).all_gather
    return Communicator(rank, size, milliseconds(timeout), interface, host, all_gather)


class _Meeting:
    """A store outlives its groups, and keeps what failed starts left under the same name.

    So each rank draws a new token. Rank 0's names this meeting, and it tells that to each other
    rank under the rank's own token, where no earlier meeting can have written.
    """

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        self._store, self._rank, self._size, self._timeout = store, rank, size, timeout
        self._rounds = itertools.count()
        self._token = secrets.token_hex(8)

    def all_gather(self, own: bytes) -> list[bytes]:
        number = next(self._rounds)
        if number == 0 and self._rank != 0:
            self._ask_for_token()
        keys = [f"sparsel/{self._token}/{number}/{peer}" for peer in range(self._size)]
        self._store.set(keys[self._rank], own)  # type: ignore[arg-type]
        if number == 0 and self._rank == 0:
            self._answer_until_set(keys)
        else:
            self._wait(keys)
        return [self._store.get(key) for key in keys]

    def _ask_for_token(self) -> None:
        answer = f"sparsel/answer/{self._token}"
        self._store.set(f"sparsel/question/{self._rank}", self._token)
        self._wait([answer])
        self._token = self._store.get(answer).decode()

    def _answer_until_set(self, keys: list[str]) -> None:
        """It asks again and again, since a question that is there may be an old one."""
        answered: set[str] = set()

        def answer() -> None:
            for question in (f"sparsel/question/{peer}" for peer in self._missing(keys)):
                if self._store.check([question]):
                    token = self._store.get(question).decode()
                    if token not in answered:
                        answered.add(token)
                        self._store.set(f"sparsel/answer/{token}", self._token)

        self._wait(keys, answer)

    def _wait(self, keys: list[str], meanwhile: Callable[[], None] = lambda: None) -> None:
        """Each key is for the rank of its position to set. The store's own wait ignores Ctrl-C."""
        start = time.monotonic()
        while not self._store.check(keys):
            waited = time.monotonic() - start
            if waited > self._timeout.total_seconds() and (missing := self._missing(keys)):
                raise self._timeout_error(missing)
            meanwhile()
            time.sleep(min(waited / 10, _LONGEST_PAUSE))

    def _missing(self, keys: list[str]) -> list[int]:
        return [peer for peer, key in enumerate(keys) if not self._store.check([key])]

    def _timeout_error(self, missing: list[int]) -> Exception:
        ranks = ", ".join(f"rank {peer}" for peer in missing)
        return dist.DistStoreError(
            f"sparsel: timed out after {self._timeout.total_seconds():g} s of waiting for {ranks} "
            "to join the group"
        )
