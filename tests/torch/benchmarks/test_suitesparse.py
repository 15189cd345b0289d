import io
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from benchmarks import BenchmarkError
from benchmarks.harness import command
from benchmarks.inputs.suitesparse import fetch

MATRIX = b"%%MatrixMarket matrix coordinate pattern general\n2 2 1\n2 1\n"
INDEX = "4\n31-Oct-2023\nWeb,web-1,2,2,1\nWeb,twice,2,2,1\nMesh,twice,2,2,1\nWeb,gone,2,2,1\n"


def write_archive(path, files):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


@pytest.fixture
def site(tmp_path):
    site = tmp_path / "site"
    (site / "files").mkdir(parents=True)
    (site / "files/ssstats.csv").write_text(INDEX)
    (site / "MM/Web").mkdir(parents=True)
    files = {"web-1/web-1_b.mtx": b"a right-hand side", "web-1/web-1.mtx": MATRIX}
    write_archive(site / "MM/Web/web-1.tar.gz", files)
    write_archive(site / "MM/Web/other.tar.gz", {"README": b""})
    return site


@pytest.fixture
def download(site, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield partial(fetch, cache=tmp_path / "cache", url=f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


@pytest.mark.parametrize("name", ["web-1", "Web/web-1"])
def test_downloads_the_matrix_once(download, site, name):
    assert download(name).read_bytes() == MATRIX
    (site / "MM/Web/web-1.tar.gz").unlink()
    assert download(name).read_bytes() == MATRIX


def test_the_command_makes_cases_of_a_downloaded_matrix(download, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(command, "_BUILD", tmp_path)
    source = ["--suitesparse", "web-1", "--suitesparse-url", download.keywords["url"]]
    assert command.main(["--list", "--suite", "spmm", *source]) == 0
    assert "sum, web-1, width 512" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("WEB-1", "lists no such name"),
        ("twice", "choose one of Web/twice, Mesh/twice"),
        ("gone", "404"),
        ("Web/other", "holds no other/other.mtx"),
        ("../web-1", "is Name or Group/Name, got '../web-1'"),
    ],
)
def test_says_why_a_name_fails(download, name, message):
    with pytest.raises(BenchmarkError, match=message):
        download(name)


def test_a_download_cut_short_leaves_nothing(download, site, tmp_path):
    archive = site / "MM/Web/web-1.tar.gz"
    write_archive(archive, {"web-1/web-1.mtx": str(list(range(50_000))).encode()})
    archive.write_bytes(archive.read_bytes()[:50_000])
    with pytest.raises(BenchmarkError, match="cannot fetch web-1"):
        download("web-1")
    assert list((tmp_path / "cache").iterdir()) == []
