"""The chips that CI has no time for, and how a build finds its card. None of it needs one."""

import os
import re
import sys

import pytest

from tests.processes import ROOT, run

NO_CARD = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}


def configure(build, *options, check=True, **env):
    command = ["cmake", "-S", ROOT, "-B", build, "-G", "Ninja", *options]
    env = {"SPARSEL_GPU": "", "SPARSEL_GPU_ARCH": "", **NO_CARD, **env}
    result = run(*command, "-DSPARSEL_INSTRUCTION_SETS=baseline", check=check, env=env)
    return " ".join((result.stdout + result.stderr).split())


def gpu_libraries(build):
    targets = run("cmake", "--build", build, "--target", "help").stdout
    return set(re.findall(r"^sparsel_torch_(cuda|hip|musa|emulator)\d*:", targets, re.MULTILINE))


def with_programs(folder, **scripts):
    """Settings under which these shell scripts stand in for a vendor's programs."""
    (folder / "bin").mkdir()
    scripts = {"nvidia-smi": "exit 9", "rocm_agent_enumerator": "echo gfx000", **scripts}
    for name, script in scripts.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin" / name).chmod(0o755)
    return {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}


@pytest.mark.parametrize(("vendor", "chips"), [("cuda", "sm_75,sm_80"), ("hip", "gfx90a")])
def test_everything_builds_and_loads_with_no_card(vendor, chips):
    build = ROOT / "build" / f"{vendor}-release"
    configure(build, "-DSPARSEL_GPU_TESTS=ON", SPARSEL_GPU=vendor, SPARSEL_GPU_ARCH=chips)
    run("cmake", "--build", build)
    assert gpu_libraries(build) == {vendor}
    library = build / "src" / "gpu" / "libsparsel_gpu.so"
    commands = run("ninja", "-C", build, "-t", "commands", "sparsel_gpu_device").stdout
    for chip in chips.split(","):
        assert chip.encode() in library.read_bytes()
        assert vendor != "cuda" or f"code={chip.replace('sm', 'compute')}" in commands  # PTX
    run(sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(library)!r})", env=NO_CARD)
    result = run(build / "tests" / "core" / "gpu" / "gpu_native", check=False, env=NO_CARD)
    assert result.returncode == 2
    assert "the GPU could not find the current device" in result.stderr


def test_no_card_means_no_gpu_library_and_no_emulator(tmp_path):
    configure(tmp_path / "build", **with_programs(tmp_path))
    assert gpu_libraries(tmp_path / "build") == set()


def test_a_card_that_runs_the_trial_kernel_is_built_for(tmp_path):
    hipcc = 'for last; do :; done; ln -s /bin/true "$last"'
    cards = "echo gfx000; echo gfx90a; echo gfx90a; echo gfx1030"
    env = with_programs(tmp_path, hipcc=hipcc, rocm_agent_enumerator=cards)
    assert "hip kernels for gfx90a;gfx1030 " in configure(tmp_path / "build", **env)
    assert gpu_libraries(tmp_path / "build") == {"hip"}


@pytest.mark.parametrize(
    ("programs", "why"),
    [
        ({"nvidia-smi": "echo 9.0"}, "the GPU could not"),
        ({"nvidia-smi": "echo 2.1"}, "Unsupported gpu architecture"),
        ({"rocm_agent_enumerator": "echo gfx906"}, "the GPU could not"),
        ({"rocm_agent_enumerator": "echo gfx906", "hipcc": "echo broken; exit 1"}, "broken"),
    ],
    ids=["no driver", "old card", "no amd driver", "broken compiler"],
)
def test_a_card_that_cannot_be_served_does_not_stop_the_build(tmp_path, programs, why):
    output = configure(tmp_path / "build", **with_programs(tmp_path, **programs))
    assert re.search(f"Leaving out the .*{why}", output)
    assert gpu_libraries(tmp_path / "build") == set()


@pytest.mark.parametrize(
    ("vendor", "chips", "expected"),
    [
        ("", "90", "Building the cuda kernels"),
        ("", "gfx906", "Building the hip kernels"),
        ("none", "sm_90", "Configuring done"),
        ("rocm", "", "must be cuda, hip, musa or none"),
        ("cuda", "", "must list chips"),
        ("cuda", "gfx906", "must list chips"),
        ("", "sm_90,gfx906", "must list chips"),
        ("musa", "mp_31", "need mcc on PATH"),
    ],
)
def test_settings(tmp_path, vendor, chips, expected):
    env = {"SPARSEL_GPU": vendor, "SPARSEL_GPU_ARCH": chips, **with_programs(tmp_path)}
    assert expected in configure(tmp_path / "build", check=False, **env)
