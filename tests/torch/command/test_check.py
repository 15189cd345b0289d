"""`sparsel check`. The emulator stands in for a card."""

import json
import sys

import pytest

from sparsel import _native
from sparsel._check import cases, child, command, verdicts
from sparsel._ops import native
from tests.processes import ROOT, SPARSEL, run

EMULATOR = _native.library_path("sparsel_torch_emulator")

needs_emulator = pytest.mark.skipif(not EMULATOR.exists(), reason="the emulator is not built")


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def table(stdout):
    rows = [line.strip("| ").split(" | ") for line in stdout.splitlines() if line.startswith("| ")]
    return {row[0]: row[1:3] for row in rows[1:]}


@needs_emulator
def test_every_family_passes_and_that_is_kept(tmp_path):
    assert verdicts.passed(EMULATOR, "cuda") == set()
    arguments = "check", "--json", tmp_path / "results.json"
    stdout = run(SPARSEL, *arguments, env={"SPARSEL_BACKEND": "gpu-emulator"}).stdout
    assert table(stdout) == dict.fromkeys(verdicts.FAMILIES, ["passed", "passed"])  # noqa: RUF024
    assert "cpu: GPU emulator, driver 0" in stdout
    assert verdicts.passed(EMULATOR, "cuda") == set(verdicts.FAMILIES)
    assert all(row["speed_up"] > 0 for row in json.loads((tmp_path / "results.json").read_text()))


@needs_emulator
def test_no_kernel_is_switched_on_unchecked():
    kernels = [each for each in child._kernels().values() if native.has_kernel(EMULATOR, each.name)]
    checked = {(name, case.kernel) for name, make in cases.CASES.items() for case in make(200)}
    assert {(each.family, each.name) for each in kernels} - checked == {
        ("allocate", "allocate"),
        ("faults", "raise_fault"),
    }


def test_without_an_accelerator_it_checks_the_cpu_and_keeps_nothing(tmp_path):
    stdout = run(SPARSEL, "check", "sampling", "--device", "cpu").stdout
    assert table(stdout) == {"sampling": ["passed", "passed"]}
    assert list(tmp_path.iterdir()) == []


def test_a_device_without_kernels_has_its_portable_path_checked(monkeypatch, capsys):
    code = "import tests.torch.devices.simulated, sparsel._check.child as child; child.main()"
    monkeypatch.setenv("SPARSEL_TEST_DEVICE", "npu")
    monkeypatch.setattr(command, "_CHILD", [sys.executable, "-c", code])
    monkeypatch.chdir(ROOT)
    assert command.check(["segments"], None, None)
    stdout = capsys.readouterr().out
    assert "npu:0: simulated" in stdout
    assert table(stdout) == {"segments": ["none", "passed"]}


PLANTED = """
import ctypes, time
from sparsel._check import child
real = child._candidate
def planted(*where):
    def kernel(*arguments):
        out = real(*where)(*arguments)
        {}
        return out
    return kernel
child._candidate = planted
child.main()
"""


@needs_emulator
@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ("ctypes.string_at(8)", "random_walk: crashed (Segmentation fault)"),
        ("out[7, 3] += 1", "random_walk: 1 of 4200 elements of tensor 0 differ from the CPU's"),
        ("raise RuntimeError('a | b`\\nc')", "random_walk: RuntimeError: a | b' c`"),
    ],
)
def test_a_failure_is_a_row_and_takes_the_pass_away(monkeypatch, capsys, fault, told):
    monkeypatch.setenv("SPARSEL_BACKEND", "gpu-emulator")
    monkeypatch.setattr(command, "_CHILD", [sys.executable, "-c", PLANTED.format(fault)])
    for family in ("sampling", "graph"):
        verdicts.record(EMULATOR, verdicts.cards(EMULATOR)[0], family, has_passed=True)
    assert not command.check(["sampling"], None, None)
    stdout = capsys.readouterr().out
    assert table(stdout) == {"sampling": ["FAILED", "passed"]}
    assert f"- sampling, kernels: `{told}" in stdout
    assert verdicts.passed(EMULATOR, "cuda") == {"graph"}


def test_a_child_that_hangs_is_stopped(monkeypatch):
    monkeypatch.setattr(command, "_CHILD", [sys.executable, "-c", "import time; time.sleep(60)"])
    monkeypatch.setattr(command, "_SECONDS_OF_A_CHILD", 0.2)
    row = command._check_family({"device": "cpu", "library": "any"}, "graph")
    assert row.kernels.problem == row.portable.problem == "starting: did not end within 0.2 s"


@pytest.mark.parametrize(
    ("arguments", "told"),
    [(["grpah"], "'grpah' is none of graph, "), (["--device", "tpu"], "no device 'tpu', only cpu")],
)
def test_bad_arguments_are_named(arguments, told):
    result = run(SPARSEL, "check", *arguments, check=False)
    assert result.returncode != 0
    assert told in result.stderr
