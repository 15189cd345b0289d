"""The wheels of `make wheels` on glibc 2.28, and on Arm under qemu."""

import re
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from packaging.metadata import Metadata

from make import wheels as making
from tests.processes import ROOT, run
from tests.release.environments import with_torch

GOOGLETEST = Path("/usr/src/googletest/googletest")


class OldSystem:
    """Runs programs on glibc 2.28, with one wheel's libraries."""

    def __init__(self, machine, dist, folder):
        (self.wheel,) = dist.glob(f"sparsel-*_{machine}.whl")
        zipfile.ZipFile(self.wheel).extractall(folder)
        self.machine, self.folder, self.package = machine, folder, folder / "sparsel"
        self.tools = making.tools_for(machine)
        sysroot = Path(making.output_of(f"{self.tools}g++", "-print-sysroot"))
        if machine == "x86_64":  # RHEL 8's. conda-forge has none as old for Arm.
            runtime = making.conda_packages("gcc8", ["libstdcxx-ng=8.5", "libgcc-ng=8.5"]) / "lib"
        else:
            runtime = Path(run(f"{self.tools}g++", "-print-libgcc-file-name").stdout).parent
        (loader,) = (sysroot / "lib64").glob("ld-linux-*")
        path = f"{sysroot / 'lib64'}:{runtime}:{self.package / 'lib'}:{folder}"
        self.start = [loader, "--inhibit-cache", "--library-path", path]

    def run(self, *command, **settings):
        if self.machine == "x86_64":
            return run(*self.start, *command, env=settings)
        guest = [part for name, value in settings.items() for part in ("-E", f"{name}={value}")]
        return run(f"qemu-{self.machine}", *guest, *self.start, *command)


@pytest.fixture(scope="module", params=making.MACHINES)
def system(request, dist, tmp_path_factory):
    return OldSystem(request.param, dist, tmp_path_factory.mktemp(request.param))


def test_each_distribution_has_its_files(dist):
    names = {re.sub(r"-[\d.]+(\+sparsel)?(?=-|\.tar)", "", path.name) for path in dist.iterdir()}
    drop_ins = [path.name.replace("-", "_") for path in (ROOT / "packaging").iterdir()]
    assert names == {
        *(f"{name}.tar.gz" for name in ["sparsel", "sparsel_tensorflow", *drop_ins]),
        *(f"{name}-py3-none-any.whl" for name in drop_ins),
        *(f"sparsel-py3-none-manylinux_2_28_{machine}.whl" for machine in making.MACHINES),
    }


def test_each_wheel_has_the_licence(dist):
    for wheel in dist.glob("*.whl"):
        archive = zipfile.ZipFile(wheel)
        (name,) = [name for name in archive.namelist() if name.endswith("/LICENSE")]
        assert archive.read(name) == (ROOT / "LICENSE").read_bytes()


def test_only_tracked_files_are_taken(tmp_path):
    checkout = tmp_path / "checkout"
    run("git", "init", checkout)
    (checkout / "src").mkdir()
    for name in ("src/ours.cpp", "deleted.cpp", "src/.env"):
        (checkout / name).touch()
    run("git", "-C", checkout, "add", "*.cpp")
    (checkout / "deleted.cpp").unlink()
    copy = making.tracked_files(checkout, tmp_path / "copy")
    assert {path.name for path in copy.rglob("*")} == {"src", "ours.cpp"}


def test_no_plain_wheel_is_built_to_hide_behind_an_earlier_cuda_wheel(tmp_path):
    earlier = tmp_path / "sparsel-0.2.0-1cuda-py3-none-manylinux_2_28_x86_64.whl"
    earlier.touch()
    result = run(sys.executable, making.__file__, "--dist", tmp_path, check=False)
    assert result.returncode != 0
    assert f"pip may prefer {earlier}" in result.stderr
    assert list(tmp_path.iterdir()) == [earlier]


def test_the_builders_flags_are_left_out(monkeypatch, capfd):
    for name in ("CXXFLAGS", "LDFLAGS", "CMAKE_ARGS", "SKBUILD_CMAKE_DEFINE", "NVCC_APPEND_FLAGS"):
        monkeypatch.setenv(name, "-march=native")
    monkeypatch.setenv("CMAKE_BUILD_PARALLEL_LEVEL", "3")
    making.run("env")
    printed = capfd.readouterr().out
    assert "-march=native" not in printed
    assert "CMAKE_BUILD_PARALLEL_LEVEL=3" in printed


def test_the_wheel_brings_no_library_of_others(system):
    names = [path.name for path in system.folder.rglob("*.so*")]
    assert "libsparsel_ub.so" in names
    assert all(name.startswith("libsparsel") for name in names)
    for file in (*system.package.rglob("*.so"), system.package / "bin/sparsel-conformance"):
        assert str(making.TOOLCHAINS) not in run(f"{system.tools}readelf", "-d", file).stdout


def test_every_symbol_is_found_but_torchs(system):
    empty = ["-shared", "-x", "c", "/dev/null", "-o", system.folder / "libtorch_cpu.so"]
    run(f"{system.tools}gcc", *empty)
    for library in system.package.rglob("*.so"):
        result = system.run(library, LD_TRACE_LOADED_OBJECTS=1, LD_BIND_NOW=1, LD_WARN=1)
        report = result.stdout + result.stderr
        assert "libc.so.6" in report
        assert "not found" not in report
        assert "/usr/lib" not in report
        missing = re.findall(r"undefined symbol: (\S+)", report)
        assert all(name.startswith(("aoti_torch_", "torch_")) for name in missing), library


def test_exceptions_and_mathematics_are_the_systems(system):
    for library in system.package.rglob("*.so"):
        wanted = run(f"{system.tools}nm", "--dynamic", "--undefined-only", library).stdout
        assert "__cxa_throw@" in wanted, library
        assert not re.search(r" U (exp|pow|sqrt)f?$", wanted, re.MULTILINE), library


def test_the_plugins_conform(system):
    for name in ("shm", "tcp"):
        plugin = system.package / f"lib/sparsel_plugins/libsparsel_{name}.so"
        report = system.run(system.package / "bin/sparsel-conformance", plugin).stdout
        assert report.endswith("\n0 of 18 checks failed\n")


def test_the_cores_cases_pass(system):
    sources = [*(ROOT / "tests/core").glob("*.cpp"), GOOGLETEST / "src/gtest-all.cc"]
    folders = [system.package / "include", ROOT / "src", GOOGLETEST / "include", GOOGLETEST]
    compiler = [f"{system.tools}g++", "-std=c++20", "-pthread", *(f"-I{f}" for f in folders)]

    def compiled(source):
        run(*compiler, "-c", source, "-o", target := system.folder / f"{source.stem}.o")
        return target

    with ThreadPoolExecutor(2) as pool:
        objects = list(pool.map(compiled, sources))
    runtime = ["-nostdlib++", *making.old_libstdcxx(system.tools, system.folder).split()]
    program = system.folder / "core_tests"
    run(*compiler, *objects, system.package / "lib/libsparsel.so", *runtime, "-o", program)
    run("patchelf", "--remove-rpath", program)  # It leads to the compiler's new libstdc++.
    for isa in ("baseline", "neon" if system.machine == "aarch64" else "avx2"):
        assert "PASSED" in system.run(program, "--gtest_brief=1", SPARSEL_ISA=isa).stdout


@pytest.fixture
def cuda_dist(tmp_path):
    options = ["--cuda", "--machine", "x86_64", "--dist", tmp_path / "dist"]
    run(sys.executable, making.__file__, *options)
    return tmp_path / "dist"


def test_the_cuda_wheel_works_without_a_driver(cuda_dist, tmp_path):
    system = OldSystem("x86_64", cuda_dist, tmp_path / "unpacked")
    kernels = system.package / "lib/libsparsel_gpu.so"
    assert (system.package / "lib/libsparsel_torch_cuda.so").exists()
    assert "-1cuda-" in system.wheel.name
    (info,) = system.folder.glob("*.dist-info")
    metadata = Metadata.from_email((info / "METADATA").read_bytes())
    assert metadata.license_expression.startswith("Apache-2.0 AND LicenseRef-NVIDIA")
    assert "cuda-cudart-static/LICENSE" in metadata.license_files
    assert all((info / "licenses" / name).is_file() for name in metadata.license_files)
    contents = kernels.read_bytes()
    assert str(making.TOOLCHAINS).encode() not in contents
    assert all(chip.encode() in contents for chip in making.CUDA_CHIPS.split(","))
    result = system.run(kernels, LD_TRACE_LOADED_OBJECTS=1, LD_BIND_NOW=1, LD_WARN=1)
    assert not re.search("libcu|not found|undefined", result.stdout + result.stderr)

    code = """
import ctypes, torch, sparsel, sparsel.fbgemm
ctypes.CDLL(f"{sparsel.__path__[0]}/lib/libsparsel_gpu.so")
print(torch.ops.fbgemm.invert_permute(torch.tensor([1, 2, 0])).tolist())"""
    for stack in ("oldest", "newest"):
        environment = with_torch(stack, tmp_path / stack)
        environment.pip("install", "--no-index", system.wheel)
        result = environment.run("python", "-c", code, env={"CUDA_VISIBLE_DEVICES": ""})
        assert result.stdout == "[2, 0, 1]\n"
        assert "sparsel" not in result.stderr
