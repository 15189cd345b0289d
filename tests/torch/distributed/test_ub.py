"""The UB plugin as users meet it, on the stand-in for liburma.

With SPARSEL_TEST_SANITIZED=build/sanitize or build/threads, DDP runs on that build's network code.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.processes import ROOT, SPARSEL, run

SANITIZED = os.environ.get("SPARSEL_TEST_SANITIZED")


def liburma(folder, source):
    options = ["-std=c++20", "-shared", "-fPIC", "-pthread", "-I", ROOT / "tests/net/urma"]
    run("c++", *options, "-x", "c++", "-", "-o", folder / "liburma.so.0", input=source)
    return folder


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    if SANITIZED:
        return Path(SANITIZED, "tests/net/urma")
    source = "".join(f'#include "{part}.cpp"\n' for part in ("control", "fabric", "queues"))
    return liburma(tmp_path_factory.mktemp("urma"), source)


def sanitizer_settings(folder):
    # glibc frees an ended thread's variables under a lock of its own, which TSan cannot see.
    (folder / "suppressions").write_text("race:_dl_deallocate_tls\n")
    needed = run("ldd", Path(SANITIZED, "src/net/libsparsel_net.so")).stdout.split()
    # Python has no C++ runtime of its own, and the sanitizer must find one when it starts.
    first = [name for name in needed if name.startswith(("libasan", "libtsan", "libstdc++"))]
    return {
        "LD_PRELOAD": " ".join(first),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python frees little. The stand-in counts its own.
        "TSAN_OPTIONS": f"suppressions={folder / 'suppressions'}",
    }


@pytest.mark.parametrize("device", ["", "small,bonded"])
def test_ddp_learns_what_one_process_does(stand_in, device, tmp_path):
    env = {
        "LD_LIBRARY_PATH": stand_in,
        "URMA_STAND_IN": f"leaks,{device}",
        "SPARSEL_NET_PROTOCOL": "ub",
        **(sanitizer_settings(tmp_path) if SANITIZED else {}),
    }

    def rank(number):
        program = [sys.executable, Path(__file__).with_name("ddp_on_ub.py"), number]
        program += [tmp_path / "store", *([SANITIZED] if SANITIZED else [])]
        address = {"SPARSEL_NET_IFNAME": f"127.0.0.{number + 1}"}
        return run(*program, env=env | address, timeout=300, check=False)

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(rank, range(2)))
    errors = "".join(result.stderr for result in results)
    assert not errors, errors
    assert [result.returncode for result in results] == [0, 0]


def test_info_says_why_ub_is_unusable(stand_in, tmp_path):
    def plugins(folder):
        program = "import json, sparsel._info as info; print(json.dumps(info._plugins()))"
        result = run(sys.executable, "-c", program, env={"LD_LIBRARY_PATH": folder})
        assert result.stderr == ""
        return {plugin["name"]: plugin for plugin in json.loads(result.stdout)["loaded"]}

    usable, missing = plugins(stand_in), plugins(tmp_path)
    old = plugins(liburma(tmp_path, 'extern "C" int urma_init(void*) { return 0; }'))
    assert usable.pop("ub")["unusable"] is None
    assert missing.pop("ub")["unusable"].startswith("liburma.so.0: cannot open shared object")
    assert old.pop("ub")["unusable"] == "liburma.so.0 is too old to have urma_get_tp_list"
    assert usable == missing == old
    text = run(SPARSEL, "info", env={"LD_LIBRARY_PATH": tmp_path}).stdout
    assert "libsparsel_ub.so; unusable here: liburma.so.0 is too old" in text
