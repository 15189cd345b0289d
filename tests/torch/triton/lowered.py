"""Runs what Ascend's adapter makes of a kernel on the CPU, with each array against a guard page.

The adapter ignores some masks, which the interpreter honours. An overrun ends the process.
"""

import ctypes
import functools
import hashlib
import itertools
import mmap
import os
import re
import subprocess
from pathlib import Path

import torch

from tests.processes import ROOT
from tests.torch.triton import ascend, configurations

LLVM = Path("/usr/lib/llvm-19")
BUILT = ROOT / "build" / "triton"

_PASSES = [
    *("--convert-elementwise-to-linalg", "--empty-tensor-to-alloc-tensor"),
    *("--one-shot-bufferize=allow-return-allocs-from-loops", "--buffer-deallocation-pipeline"),
    *("--convert-bufferization-to-memref", "--convert-linalg-to-loops"),
    *("--expand-strided-metadata", "--lower-affine", "--convert-scf-to-cf"),
    *("--convert-math-to-llvm", "--convert-math-to-libm", "--convert-to-llvm"),
    "--reconcile-unrealized-casts",
]

# The adapter leaves this one to a library of CANN's.
_CUMSUM_CALL = re.compile(
    r"(%\w+) = func.call @triton_cumsum_\d+\((%\w+),.*-> (tensor<(\d+)x(\w+)>)"
)
_CUMSUM = r"""%scan_zero = arith.constant 0 : index
%scan_one = arith.constant 1 : index
%scan_size = arith.constant \4 : index
\1 = scf.for %scan_at = %scan_one to %scan_size step %scan_one iter_args(%scan = \2) -> (\3) {
  %scan_before = arith.subi %scan_at, %scan_one : index
  %scan_a = tensor.extract %scan[%scan_before] : \3
  %scan_b = tensor.extract %scan[%scan_at] : \3
  %scan_sum = arith.addi %scan_a, %scan_b : \5
  %scan_next = tensor.insert %scan_sum into %scan[%scan_at] : \3
  scf.yield %scan_next : \3
}"""

_libc = ctypes.CDLL(None)
_launches = itertools.count()


def _piped(text, *command):
    result = subprocess.run(command, input=text, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()[:2000]
    return result.stdout


def built(kernel, types, constants):
    text = _CUMSUM_CALL.sub(_CUMSUM, ascend.lowered(kernel, types, constants))
    text = re.sub(r".*(gpu\.barrier|func\.func private @triton_cumsum).*", "", text).encode()
    library = BUILT / f"{hashlib.sha256(text).hexdigest()[:20]}.so"
    if not library.exists():
        BUILT.mkdir(parents=True, exist_ok=True)
        text = _piped(text, LLVM / "bin" / "mlir-opt", *_PASSES)
        text = _piped(text, LLVM / "bin" / "mlir-translate", "--mlir-to-llvmir")
        own, code = (library.with_suffix(f".{os.getpid()}.{kind}") for kind in ("so", "o"))
        options = "-O0", "-filetype=obj", "-relocation-model=pic", "-o", code
        _piped(text, LLVM / "bin" / "llc", *options)
        support = LLVM / "lib" / "libmlir_c_runner_utils.so.19.1", f"-Wl,-rpath,{LLVM / 'lib'}"
        _piped(b"", "cc", "-shared", code, *support, "-lm", "-o", own)
        code.unlink()
        own.rename(library)
    return getattr(ctypes.CDLL(str(library)), kernel.fn.__name__)


@functools.cache
def _function(configuration):
    return built(*configurations.parsed(configuration))


class _Guarded:
    """A copy of some bytes that touches a forbidden page at its end, or else at its start."""

    def __init__(self, start, end, at_end):
        self.start, self.size, page = start, end - start, mmap.PAGESIZE
        room = -(-self.size // page) * page
        self._memory = mmap.mmap(-1, room + 2 * page)
        base = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        for guard in (base, base + page + room):
            assert _libc.mprotect(ctypes.c_void_p(guard), ctypes.c_size_t(page), 0) == 0
        self.copy = base + page + (room - self.size if at_end else 0)
        ctypes.memmove(self.copy, start, self.size)

    def write_back(self):
        ctypes.memmove(self.start, self.copy, self.size)


def _guarded_copies(tensors, at_end):
    """Arguments that overlap share one."""
    spans = []
    for start, end in sorted((each.data_ptr(), each.data_ptr() + each.nbytes) for each in tensors):
        if spans and start < spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], end)
        else:
            spans.append([start, end])
    return [_Guarded(start, end, at_end) for start, end in spans]


def _memref(address, length):
    return [*[ctypes.c_void_p(address)] * 2, *map(ctypes.c_int64, (0, length, 1))]


def call(function, programs, args, at_end=True):
    copies = _guarded_copies([each for each in args if isinstance(each, torch.Tensor)], at_end)
    words = _memref(0, 0) * 2
    for each in args:
        if isinstance(each, torch.Tensor):
            home = next(c for c in reversed(copies) if c.start <= each.data_ptr())
            words += _memref(home.copy + each.data_ptr() - home.start, each.numel())
        else:
            words.append(ctypes.c_float(each) if isinstance(each, float) else ctypes.c_int32(each))
    for program in range(programs):
        function(*words, *map(ctypes.c_int32, (programs, 1, 1, program, 0, 0)))
    for copy in copies:
        copy.write_back()


def run(kernel, programs, args, constants):
    function = _function(configurations.of_launch(kernel, args, constants))
    call(function, programs, args, at_end=next(_launches) % 5 != 0)
