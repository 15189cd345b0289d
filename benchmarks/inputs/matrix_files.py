"""Reads the pattern of a sparse matrix from a user's file."""

import codecs
import gzip
import io
import zipfile
import zlib
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp

from benchmarks import BenchmarkError

SUFFIXES = (".npz", ".mtx", ".mtx.gz")
_FILE_FAULTS = (OSError, EOFError, zipfile.BadZipFile, zlib.error)
_CONTENT_FAULTS = (ValueError, KeyError, OverflowError, NotImplementedError)


def read_matrix(path: Path) -> sp.sparray:
    """Reads Matrix Market, SciPy's `save_npz`, or an .npz of a square CSR's `rowptr` and `col`."""
    try:
        matrix = _read_npz(path) if path.suffix.lower() == ".npz" else _read_market(path)
        if not sp.issparse(matrix):
            matrix = sp.coo_array(matrix)
        if matrix.ndim != 2 or matrix.nnz == 0:
            raise ValueError(f"need a matrix with entries, got {matrix!r}")
        # SciPy's constructors leave compressed indices unchecked, and its kernels trust them.
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
    except (*_FILE_FAULTS, *_CONTENT_FAULTS) as error:
        raise BenchmarkError(f"cannot read {path}: {error}") from error
    return matrix


def _read_market(path: Path) -> sp.sparray:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        text = file.read().removeprefix(codecs.BOM_UTF8)
    # SciPy's reader crashes on a line that ends in a NUL, or in anything but a newline.
    if b"\0" in text:
        raise ValueError("it holds NUL bytes, so it is damaged or in UTF-16; save it as UTF-8")
    return scipy.io.mmread(io.BytesIO(text + b"\n"))


def _read_npz(path: Path) -> sp.sparray:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        if "format" in arrays:
            return sp.load_npz(path)
        if not {"rowptr", "col"} <= set(arrays):
            raise ValueError(
                "need the arrays rowptr and col, or a file from scipy.sparse.save_npz; "
                f"found {', '.join(arrays) or 'no arrays'}"
            )
        rowptr, col = arrays["rowptr"], arrays["col"]
    # SciPy would round fractional ids and drop the entries past rowptr's end.
    for name, array in (("rowptr", rowptr), ("col", col)):
        if array.ndim != 1 or array.dtype.kind not in "iu" or array.size == 0:
            raise ValueError(f"{name} must list integers, got {array.dtype} of shape {array.shape}")
    if rowptr[-1] != len(col):
        raise ValueError(f"rowptr ends at {rowptr[-1]}, but col has {len(col)} entries")
    nodes = len(rowptr) - 1
    return sp.csr_array((np.ones(len(col), bool), col, rowptr), shape=(nodes, nodes))
