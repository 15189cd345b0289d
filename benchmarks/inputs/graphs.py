"""Finds graphs by name and stores their patterns where every process can read them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks import BenchmarkError
from benchmarks.inputs.generators import GENERATORS
from benchmarks.inputs.matrix_files import SUFFIXES, read_matrix

_GENERATED_NAME = re.compile(rf"({'|'.join(GENERATORS)})-([1-9]\d*)([kM])")
_UNITS = {"k": 10**3, "M": 10**6}


@dataclass(frozen=True)
class Graph:
    """A handle on a stored CSR pattern, sorted and free of duplicates."""

    name: str
    rows: int
    columns: int
    entries: int
    path: str

    def pattern(self) -> sp.csr_array:
        return sp.load_npz(self.path)


def enlarged(name: str, factor: int) -> str | None:
    """The name of a generated graph `factor` times the size; None for any other graph."""
    match = _GENERATED_NAME.fullmatch(name)
    return f"{match[1]}-{int(match[2]) * factor}{match[3]}" if match else None


def data_directory() -> Path | None:
    return Path(name) if (name := os.environ.get("SPARSEL_DATA_DIR")) else None


class Catalogue:
    """Loads each graph once: a generated one (`mesh-8M`), one in `data_dir`, or a file."""

    def __init__(self, data_dir: Path | None, scratch: Path) -> None:
        if data_dir is not None and not data_dir.is_dir():
            raise BenchmarkError(f"SPARSEL_DATA_DIR must name a directory, got {data_dir}")
        self.data_files = {
            _stem(path): path
            for path in (sorted(data_dir.iterdir()) if data_dir else ())
            if path.name.endswith(SUFFIXES)
        }
        self._scratch = scratch
        self.stored: list[Graph] = []
        self._sources: dict[str, Graph] = {}

    def load(self, source: str) -> Graph:
        if source not in self._sources:
            name, matrix = self._find(source)
            if any(graph.name == name for graph in self.stored):
                name = source
            self._sources[source] = self.store(name, matrix)
        return self._sources[source]

    def store(self, name: str, matrix: sp.sparray) -> Graph:
        entries = sp.coo_array(matrix)
        # Rebuilding keeps stored zeros and entries that cancel, and merges duplicates.
        pattern = sp.csr_array((np.ones(entries.nnz, bool), entries.coords), entries.shape)
        path = str(self._scratch / f"graph-{len(self.stored)}.npz")
        sp.save_npz(path, pattern, compressed=False)
        rows, columns = map(int, pattern.shape)
        self.stored.append(Graph(name, rows, columns, pattern.nnz, path))
        return self.stored[-1]

    def _find(self, source: str) -> tuple[str, sp.sparray]:
        if match := _GENERATED_NAME.fullmatch(source):
            return source, GENERATORS[match[1]](int(match[2]) * _UNITS[match[3]])
        path = self.data_files.get(source, Path(source))
        if not path.is_file():
            known = ", ".join(self.data_files) or "none"
            raise BenchmarkError(
                f"no graph {source!r}: give a .mtx or .npz file, a generated graph such as "
                f"powerlaw-1M or mesh-200k, or a name in SPARSEL_DATA_DIR ({known})"
            )
        return _stem(path), read_matrix(path)


def _stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem
