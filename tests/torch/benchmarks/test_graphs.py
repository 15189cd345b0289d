import gzip

import numpy as np
import pytest
import scipy.sparse as sp

from benchmarks import BenchmarkError
from benchmarks.harness.selection import Selection
from benchmarks.inputs.graphs import Catalogue, enlarged

PATTERN = [[0, 1, 0], [1, 0, 1], [0, 0, 0]]
BANNER = "%%MatrixMarket matrix "
GENERAL = BANNER + "coordinate real general\n"


@pytest.fixture
def catalogue(tmp_path):
    return Catalogue(None, tmp_path)


def dense(catalogue, path):
    return catalogue.load(str(path)).pattern().toarray().astype(int).tolist()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (GENERAL + "3 3 3\n2 3 1\n1 2 .5\n2 1 -2e3\n", PATTERN),
        (GENERAL.replace("\n", "\r\n") + "3 3 3\r\n2 3 1\r\n1 2 1\r\n2 1 1", PATTERN),
        (GENERAL + "1 3 3\n1 1 0\n1 3 2\n1 3 -2\n", [[1, 0, 1]]),
        (BANNER + "coordinate pattern symmetric\n2 2 1\n2 1\n", [[0, 1], [1, 0]]),
        (BANNER + "coordinate complex hermitian\n2 2 1\n2 1 0 1\n", [[0, 1], [1, 0]]),
        (BANNER + "array real general\n2 2\n1\n2\n0\n0\n", [[1, 0], [1, 0]]),
        *((GENERAL + "1 2 1\n1 2 5" + end, [[0, 1]]) for end in (" ", "\r", "\t", "\n\n ")),
        ("\ufeff" + GENERAL + "1 2 1\n1 2 5\n", [[0, 1]]),
    ],
    ids=[
        *("unsorted", "crlf", "zeros and duplicates", "symmetric", "complex", "dense"),
        *("last space", "last return", "last tab", "blank lines", "byte order mark"),
    ],
)
def test_reads_matrix_market(catalogue, tmp_path, content, expected):
    (tmp_path / "a.mtx").write_bytes(content.encode())
    (tmp_path / "a.mtx.gz").write_bytes(gzip.compress(content.encode()))
    assert dense(catalogue, tmp_path / "a.mtx") == expected
    assert dense(catalogue, tmp_path / "a.mtx.gz") == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "Not a Matrix Market file"),
        (GENERAL + "2 2 0\n", "need a matrix with entries"),
        (GENERAL + "2 2 2\n1 1 1\n", "Truncated"),
        (GENERAL + "2 2 1\n1 1 1\n2 2 1\n", "Too many lines"),
        (GENERAL + "2 2 1\n0 1 1\n", "Line 3: Row index out of bounds"),
        (GENERAL + "2 2 1\n1.5 1 1\n", "Line 3"),
        (GENERAL + "2 2 1\n1 1 1\0\n", "NUL bytes"),
    ],
)
def test_refuses_broken_matrix_market(catalogue, tmp_path, content, message):
    (tmp_path / "a.mtx").write_text(content)
    with pytest.raises(BenchmarkError, match=rf"a\.mtx: .*{message}"):
        catalogue.load(str(tmp_path / "a.mtx"))


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_reads_scipy_npz(catalogue, tmp_path, layout):
    sp.save_npz(tmp_path / "a.npz", sp.csr_array(PATTERN).asformat(layout))
    assert dense(catalogue, tmp_path / "a.npz") == PATTERN


def test_reads_rowptr_and_col_by_name_from_the_data_directory(tmp_path):
    np.savez(tmp_path / "tiny.npz", rowptr=[0, 1, 3, 3], col=[1, 2, 0], y=[0, 1, 0])
    graph = Catalogue(tmp_path, tmp_path).load("tiny")
    assert (graph.name, graph.rows, graph.entries) == ("tiny", 3, 3)
    assert graph.pattern().indices.tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"rowptr": [0, 1, 2], "col": [0, 2]}, "must be < 2"),
        ({"rowptr": [0, 1, 2], "col": [0, -1]}, "must be >= 0"),
        ({"rowptr": [0, 1, 2], "col": [0, 2**32]}, "must be < 2"),
        ({"rowptr": [0, 1, 2], "col": [0, 1.5]}, "col must list integers, got float64"),
        ({"rowptr": [0, 1, 1], "col": [0, 1]}, "rowptr ends at 1, but col has 2"),
        ({"rowptr": [0, 2, 1, 2], "col": [0, 1]}, "non-decreasing"),
        ({"edge_index": [[0], [0]]}, "found edge_index"),
        ({"format": "csr", "shape": [1, 1], "indptr": [0, 1], "indices": [5], "data": [1]}, "< 1"),
    ],
)
def test_refuses_broken_npz(catalogue, tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(BenchmarkError, match=rf"a\.npz: .*{message}"):
        catalogue.load(str(tmp_path / "a.npz"))


def test_refuses_an_npz_that_is_no_archive(catalogue, tmp_path):
    (tmp_path / "a.npz").write_text("0 1\n")
    with pytest.raises(BenchmarkError, match="not a zip file"):
        catalogue.load(str(tmp_path / "a.npz"))


def test_files_with_one_name_stay_apart(catalogue, tmp_path):
    sp.save_npz(tmp_path / "a.npz", sp.csr_array(PATTERN))
    (tmp_path / "a.mtx").write_text(GENERAL + "1 1 1\n1 1 1\n")
    first, second = (catalogue.load(str(tmp_path / name)) for name in ("a.npz", "a.mtx"))
    assert (first.name, second.name) == ("a", str(tmp_path / "a.mtx"))


@pytest.mark.parametrize("name", ["powerlaw-100k", "mesh-100k"])
def test_generated_graphs_repeat_and_are_near_their_stated_size(catalogue, tmp_path_factory, name):
    first = catalogue.load(name).pattern()
    second = Catalogue(None, tmp_path_factory.mktemp("again")).load(name).pattern()
    assert first.nnz == pytest.approx(100_000, rel=0.1)
    assert (first != second).nnz == 0


def test_only_generated_graphs_grow():
    assert enlarged("mesh-8M", 10) == "mesh-80M"
    assert enlarged("cora", 10) is None


def test_the_bound_on_work_is_stated_and_spares_chosen_widths(catalogue):
    graph = catalogue.load("mesh-1k")
    selection = Selection(catalogue)
    assert selection.widths(graph, (1, 16, 64, 512), 64 * graph.entries) == [1, 16, 64]
    assert selection.widths(graph, (1, 16, 64, 512), 1) == [1, 16]
    assert "left out" in selection.notes[0]
    assert Selection(catalogue, chosen_widths=[512]).widths(graph, (1,), 1) == [512]
