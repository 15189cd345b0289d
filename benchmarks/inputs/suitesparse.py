"""Fetches a matrix of the SuiteSparse Matrix Collection by name."""

import csv
import http.client
import re
import shutil
import tarfile
import urllib.request
import zlib
from pathlib import Path

from benchmarks import BenchmarkError

COLLECTION_URL = "https://sparse.tamu.edu"
_NAME = re.compile(r"(?:(\w[\w.+-]*)/)?(\w[\w.+-]*)", re.ASCII)
_TIMEOUT_SECONDS = 60
_FAULTS = (OSError, EOFError, ValueError, http.client.HTTPException, tarfile.TarError, zlib.error)


def fetch(name: str, cache: Path, url: str) -> Path:
    """Returns the .mtx file of `Name` or `Group/Name`, downloading it into `cache` once."""
    match = _NAME.fullmatch(name)
    if match is None:
        raise BenchmarkError(f"a SuiteSparse name is Name or Group/Name, got {name!r}")
    group, matrix = match.groups()
    path = cache / f"{name}.mtx"
    if not path.exists():
        url = url.rstrip("/")
        try:
            _download(f"{url}/MM/{group or _find_group(matrix, url)}/{matrix}.tar.gz", path)
        except _FAULTS as error:
            raise BenchmarkError(f"cannot fetch {name} from {url}: {error}") from error
    return path


def _find_group(matrix: str, url: str) -> str:
    with urllib.request.urlopen(f"{url}/files/ssstats.csv", timeout=_TIMEOUT_SECONDS) as reply:
        index = csv.reader(reply.read().decode().splitlines())
    groups = [fields[0] for fields in index if fields[1:2] == [matrix]]
    if not groups:
        raise ValueError("the collection lists no such name (case matters)")
    if len(groups) > 1:
        raise ValueError("choose one of " + ", ".join(f"{group}/{matrix}" for group in groups))
    return groups[0]


def _download(url: str, path: Path) -> None:
    # An archive may also hold right-hand sides and coordinates, in files with longer names.
    wanted = f"{path.stem}/{path.name}"
    unfinished = path.with_suffix(".part")
    with (
        urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as reply,
        tarfile.open(fileobj=reply, mode="r|gz") as archive,
    ):
        member = next((m for m in archive if m.name == wanted and m.isfile()), None)
        content = archive.extractfile(member) if member else None
        if content is None:
            raise ValueError(f"the archive holds no {wanted}")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with unfinished.open("wb") as file:
                shutil.copyfileobj(content, file)
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
