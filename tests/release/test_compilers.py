"""Which compilers build the source. Needs Debian's g++-11, clang-16 and clang-19."""

import shutil

import pytest

from tests.processes import ROOT, run

CONFIGURE = ["cmake", "-S", ROOT, "-G", "Ninja", "-DSPARSEL_GPU=none"]
OLD_AND_NEW = {"c++": "g++-11", "g++": "g++-11", "g++-12": "g++-12"}


@pytest.mark.parametrize("version", [16, 19])
def test_the_cores_tests_pass_with_clang(version):
    build = ROOT / "build" / f"clang-{version}"
    compilers = {"CXX": f"clang++-{version}", "CC": f"clang-{version}"}
    run(*CONFIGURE, "-B", build, "-DSPARSEL_TESTS=ON", env=compilers)
    run("cmake", "--build", build)
    run("ctest", "--test-dir", build, "--output-on-failure")


def configure_with(tmp_path, *options, **programs):
    """On a system that has only these compilers."""
    programs |= {name: name for name in ("as", "ld", "ninja", "uname", "cmake")}
    for name, program in programs.items():
        (tmp_path / name).symlink_to(shutil.which(program))
    options += "-B", tmp_path / "build", "-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF"
    return run(
        *CONFIGURE,
        *options,
        env={"PATH": tmp_path, "CXX": "", "CMAKE_CXX_COMPILER_LAUNCHER": ""},
        check=False,
    )


def test_an_old_compiler_gives_way_to_a_newer_one(tmp_path):
    result = configure_with(tmp_path, "--log-level=WARNING", **OLD_AND_NEW)
    assert result.returncode == 0, result.stderr
    assert f"built with {tmp_path}/g++-12" in " ".join(result.stderr.split())
    (identified,) = tmp_path.glob("build/CMakeFiles/*/CMakeCXXCompiler.cmake")
    assert 'set(CMAKE_CXX_COMPILER_VERSION "12.' in identified.read_text()


def test_an_old_compiler_that_was_asked_for_is_refused_with_a_newer_ones_name(tmp_path):
    result = configure_with(tmp_path, "-DCMAKE_CXX_COMPILER=g++", **OLD_AND_NEW)
    assert result.returncode != 0
    assert f"-DCMAKE_CXX_COMPILER={tmp_path}/g++-12" in result.stderr


def test_an_old_compiler_alone_gets_the_command_for_a_newer_one(tmp_path):
    result = configure_with(tmp_path, **{"c++": "g++-11"})
    assert result.returncode != 0
    assert "sudo apt-get install g++-12" in result.stderr
