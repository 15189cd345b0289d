"""Writes a wheel and a source archive of each distribution. `make wheels` runs it."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLCHAINS = ROOT / "build" / "toolchains"
MACHINES = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
# CUDA 12 runs on drivers from 525 on. Code for sm_80 also serves sm_86 and sm_89.
CUDA_PACKAGES = ["cuda-version=12.9", "cuda-nvcc-impl", "cuda-cudart-static"]
CUDA_BUILD = "1cuda"  # This keeps it from overwriting the plain wheel, and makes pip prefer it.
CUDA_CHIPS = "sm_75,sm_80,sm_90,sm_100,sm_120"
# What manylinux_2_28 lets a wheel ask of the system's libstdc++.
NEWEST_VERSIONS = {"GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11)}
# Settings such as CXXFLAGS=-march=native would tie the wheels to the machine that builds them.
BUILD_SETTINGS = re.compile(
    r"\w*FLAGS|CPATH|\w+_INCLUDE_PATH|LIBRARY_PATH|SKBUILD_\w+|CMAKE_(?!\w+_(LAUNCHER|LEVEL)$)\w+"
)


def run(*command: object, **settings: object) -> None:
    env = {name: value for name, value in os.environ.items() if not BUILD_SETTINGS.fullmatch(name)}
    env |= {name: str(value) for name, value in settings.items()}
    subprocess.run([str(part) for part in command], env=env, check=True)


def output_of(*command: object) -> str:
    return subprocess.check_output([str(part) for part in command], text=True).strip()


def conda_packages(name: str, packages: list[str]) -> Path:
    prefix = TOOLCHAINS / name
    if not (prefix / "complete").exists():
        shutil.rmtree(prefix, ignore_errors=True)
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        # The licences stay in the cache, so it must be one that `micromamba clean` leaves alone.
        cache = {"CONDA_PKGS_DIRS": TOOLCHAINS / "packages"}
        run("micromamba", "create", *options, "--prefix", prefix, *packages, **cache)
        (prefix / "complete").touch()
    return prefix


def tools_for(machine: str) -> str:
    """The start of each tool's path, for a GCC that links against glibc 2.28."""
    platform = MACHINES[machine]
    prefix = conda_packages(machine, [f"gxx_impl_{platform}=14", f"sysroot_{platform}=2.28"])
    return f"{prefix}/bin/{machine}-conda-linux-gnu-"


def old_libstdcxx(tools: str, folder: Path) -> str:
    """Linker options that take from libstdc++ only what old systems have, and link in the rest.

    Linking in all of it would give each library its own count of exceptions in flight, and ours
    are caught by torch. So this writes an empty library with the old symbols, to link first.
    """
    real = output_of(f"{tools}g++", "-print-file-name=libstdc++.so")
    symbols: dict[str, tuple[tuple[int, ...], str, str, int]] = {}
    row = r" (\d+) (FUNC|OBJECT|TLS) .* \d+ (\w+)@@?((GLIBCXX|CXXABI)_([\d.]+))$"
    table = output_of(f"{tools}readelf", "--dyn-syms", "--wide", real)
    for size, kind, name, version, family, number in re.findall(row, table, re.MULTILINE):
        age = tuple(map(int, number.split(".")))
        if age <= NEWEST_VERSIONS[family] and age > symbols.get(name, ((),))[0]:
            symbols[name] = age, version, kind, int(size)

    source, versions = "", dict[str, str]()
    for name, (_, version, kind, size) in symbols.items():
        section = {"FUNC": ".text", "OBJECT": ".data", "TLS": ".tbss"}[kind]
        source += f".section {section}\n.balign 16\n.globl {name}\n.type {name} STT_{kind}\n"
        source += f".size {name}, {size}\n{name}: .zero {size}\n"
        versions[version] = f"{versions.get(version, '')}{name}; "
    (folder / "old.s").write_text(source)
    (folder / "old.map").write_text(
        "".join(f"{v} {{ {names}}};\n" for v, names in versions.items())
    )
    library = folder / "libold.so"
    options = f"-Wl,-soname,libstdc++.so.6,--version-script,{folder / 'old.map'}"
    run(f"{tools}gcc", "-shared", "-nostdlib", options, folder / "old.s", "-o", library)
    return f"-Wl,--as-needed {library} -l:libstdc++.a -lm"


def cmake_settings(machine: str, folder: Path) -> dict[str, str]:
    tools = tools_for(machine)
    linking = "-nostdlib++ -Wl,--exclude-libs,libstdc++.a"
    return {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": machine,
        "CMAKE_CXX_COMPILER": f"{tools}g++",
        "CMAKE_CXX_STANDARD_LIBRARIES": old_libstdcxx(tools, folder),
        **{f"CMAKE_{kind}_LINKER_FLAGS": linking for kind in ("EXE", "MODULE", "SHARED")},
    }


def compiled_wheel(source: Path, machine: str, cuda: Path | None) -> Path:
    folder = source.parent / machine
    folder.mkdir()
    settings = cmake_settings(machine, folder)
    env = {"_PYTHON_HOST_PLATFORM": f"linux-{machine}", "SPARSEL_GPU": "none"}
    if cuda:
        settings["CUDAToolkit_ROOT"] = f"{cuda}/targets/x86_64-linux"
        settings["CUDAToolkit_NVCC_EXECUTABLE"] = f"{cuda}/bin/nvcc"  # Its link finds no headers.
        env |= {"SPARSEL_GPU": "cuda", "SPARSEL_GPU_ARCH": CUDA_CHIPS}
        env["NVCC_CCBIN"] = settings["CMAKE_CXX_COMPILER"]
        env["NVCC_APPEND_FLAGS"] = f"-Xcompiler=-ffile-prefix-map={cuda}=cuda"
    options = [f"-Ccmake.define.{name}={value}" for name, value in settings.items()]
    build("wheel", source, folder, f"-Cbuild-dir={folder / 'build'}", *options, **env)
    return next(folder.glob("*.whl"))


def repacked(wheel: Path, cuda: Path | None) -> Path:
    folder = wheel.parent / "repacked"
    run("wheel", "unpack", "--dest", folder, wheel)
    (tree,) = folder.iterdir()
    forget_the_compilers_folder(tree)
    if cuda:
        add_nvidias_licences(tree, cuda)
    options = ["--build-number", CUDA_BUILD] if cuda else []
    run("wheel", "pack", *options, "--dest-dir", folder, tree)
    return next(folder.glob("*.whl"))


def add_nvidias_licences(tree: Path, cuda: Path) -> None:
    """CUDA's runtime and CUB are linked in."""
    (info,) = tree.glob("*.dist-info")
    names, files = set[str](), ""
    for package in ("cuda-cudart-static", "cuda-cccl"):
        (path,) = cuda.glob(f"conda-meta/{package}_linux-64-*.json")
        record = json.loads(path.read_text())
        licences = Path(record["extracted_package_dir"], "info/licenses")
        shutil.copytree(licences, info / "licenses" / package)
        names.add(record["license"])
        files += "".join(f"License-File: {package}/{file.name}\n" for file in licences.iterdir())
    ours = "License-Expression: Apache-2.0"
    both = " AND ".join([ours, *sorted(names)])
    metadata = (info / "METADATA").read_bytes()
    (info / "METADATA").write_bytes(
        metadata.replace(f"{ours}\n".encode(), f"{both}\n{files}".encode(), 1)
    )


def forget_the_compilers_folder(tree: Path) -> None:
    """conda-forge's GCC adds it to the search path of everything that it links."""
    for file in (*tree.rglob("*.so"), *tree.glob("sparsel/bin/*")):
        folders = output_of("patchelf", "--print-rpath", file).split(":")
        ours = ":".join(folder for folder in folders if folder.startswith("$ORIGIN"))
        run("patchelf", "--set-rpath", ours, file)


def audited(wheel: Path, machine: str) -> Path:
    """auditwheel takes no wish for another machine's tag, so it finds the oldest that fits."""
    folder = wheel.parent / "audited"
    run("auditwheel", "repair", "--only-plat", "--exclude", "libtorch_*", "-w", folder, wheel)
    (fitting,) = folder.iterdir()
    glibc = min(map(int, re.findall(r"manylinux_2_(\d+)_", fitting.name)))
    if glibc > 28:
        sys.exit(f"{fitting.name} does not fit manylinux_2_28")
    run("wheel", "tags", "--remove", "--platform-tag", f"manylinux_2_28_{machine}", fitting)
    return next(folder.iterdir())


def build(kind: str, project: Path, into: Path, *options: str, **env: str) -> None:
    command = [sys.executable, "-m", "build", "--no-isolation", f"--{kind}", "--outdir", into]
    run(*command, *options, project, **env)


def tracked_files(checkout: Path, into: Path) -> Path:
    """A copy without the data, environments and secrets that may lie in a checkout."""
    for name in output_of("git", "-C", checkout, "ls-files", "-z").split("\0"):
        if (checkout / name).is_file():
            (into / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(checkout / name, into / name)
    return into


def unpacked_source(scratch: Path, dist: Path) -> Path:
    """Wheels are built from the archive, so that nothing can be missing from it."""
    build("sdist", tracked_files(ROOT, scratch / "tracked"), scratch)
    (archive,) = scratch.glob("*.tar.gz")
    run("tar", "-xf", shutil.copy(archive, dist), "-C", scratch)
    return scratch / archive.name.removesuffix(".tar.gz")


def tensorflow_archive(source: Path, dist: Path) -> None:
    """It builds the whole tree, so its archive is that tree with its own project at the top."""
    tree = shutil.copytree(source, source.parent / "tensorflow")
    (tree / "PKG-INFO").unlink()
    project = (tree / "frontends/tensorflow/pyproject.toml").read_text()
    project = project.replace('"../..', '".')
    project = project.replace(
        '["sparsel_tensorflow"]', '["frontends/tensorflow/sparsel_tensorflow"]'
    )
    (tree / "pyproject.toml").write_text(project)
    build("sdist", tree, dist)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machine", choices=MACHINES, help="build only for this one")
    parser.add_argument("--cuda", action="store_true", help=f"add {CUDA_CHIPS} for x86_64")
    parser.add_argument("--dist", type=Path, default=ROOT / "dist", help="where to write")
    arguments = parser.parse_args()
    if arguments.cuda and arguments.machine == "aarch64":
        parser.error("--cuda is only for x86_64")
    if shutil.which("micromamba") is None:
        parser.error("install micromamba, which fetches the compilers from conda-forge")
    if not (ROOT / ".git").exists():
        parser.error("this needs a git checkout, which tells the source from other files")
    if not arguments.cuda and arguments.machine != "aarch64":
        for earlier in arguments.dist.glob(f"sparsel-*-{CUDA_BUILD}-*.whl"):
            parser.error(f"pip may prefer {earlier} to the new wheel: move it away, or add --cuda")

    # Nothing reaches `dist` unless everything was built.
    with tempfile.TemporaryDirectory() as scratch:
        done = Path(scratch, "done")
        done.mkdir()
        source = unpacked_source(Path(scratch), done)
        tensorflow_archive(source, done)
        for project in sorted((source / "packaging").iterdir()):
            build("sdist", project, done)
            build("wheel", project, done)
        for machine in [arguments.machine] if arguments.machine else MACHINES:
            has_cuda = arguments.cuda and machine == "x86_64"
            cuda = conda_packages("cuda", CUDA_PACKAGES) if has_cuda else None
            wheel = repacked(compiled_wheel(source, machine, cuda), cuda)
            shutil.copy(audited(wheel, machine), done)
        shutil.copytree(done, arguments.dist, dirs_exist_ok=True)


if __name__ == "__main__":
    main()
