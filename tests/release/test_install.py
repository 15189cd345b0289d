"""One wheel, installed as a user would, on the oldest and the newest Python and torch."""

import json
import os
import re
import shutil
import sys
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest

from tests.processes import ROOT, printed_accuracy, run, served_calls
from tests.release.environments import STACKS, Environment, with_torch

WITHOUT_PYG = """
import torch, torch_sparse
a, x = torch.tensor([[0.0, 2.0], [3.0, 0.0]]), torch.ones(2, 1, requires_grad=True)
out = torch_sparse.SparseTensor.from_dense(a) @ x + torch.sparse.mm(a.to_sparse_csr(), x)
out.sum().backward()
print(out.tolist(), x.grad.tolist())
"""


@pytest.fixture(scope="module")
def original_python():
    if "SPARSEL_ORIGINAL_PYTHON" not in os.environ:
        pytest.fail("set SPARSEL_ORIGINAL_PYTHON, or use `make test-release`")
    return os.environ["SPARSEL_ORIGINAL_PYTHON"]


def info(environment):
    return json.loads(environment.run("sparsel", "info", "--json").stdout)


def check_example(environment):
    example = shutil.copy(ROOT / "examples" / "gcn.py", environment.path)
    result = environment.run("sparsel", "run", "--profile", example, "--epochs", 30)
    assert printed_accuracy(result.stdout) > 90
    assert served_calls(result.stderr) >= 4 * 30
    assert Path(info(environment)["sparsel"]["path"]).is_relative_to(environment.path)


def check_without_pyg(environment):
    result = environment.run("sparsel", "run", "--profile", "-c", WITHOUT_PYG)
    assert result.stdout == "[[4.0], [6.0]] [[6.0], [4.0]]\n"
    assert served_calls(result.stderr) == 4


def check_plain_import(environment):
    code = "import torch_sparse as t; print(t.__version__, t.backend_name())"
    assert environment.evaluate(code) == "0.6.18 cpu"
    assert info(environment)["torch_sparse"]["provider"] == "sparsel"


def check_companions(environment):
    report = info(environment)
    for package, version in {
        "torch_scatter": "2.1.2",
        "torch_cluster": "1.6.3",
        "pyg_lib": "0.8",
    }.items():
        assert report[package]["provider"] == "sparsel"
        found = environment.pip("install", "--no-index", f"{package}=={version}")
        assert "already satisfied" in found.stdout


def check_distributed(environment):
    environment.run(
        "python", "-m", "pytest", ROOT / "tests" / "torch" / "distributed", "-k", "not torchrec"
    )


def test_wheel_is_tied_to_no_python_and_no_framework(wheels):
    assert re.fullmatch(r"sparsel-[\d.]+-py3-none-manylinux_2_28_\w+\.whl", wheels["sparsel"].name)
    assert wheels["torch_sparse"].name == "torch_sparse-0.6.18+sparsel-py3-none-any.whl"
    with zipfile.ZipFile(wheels["sparsel"]) as wheel:
        names = wheel.namelist()
        metadata = wheel.read(next(name for name in names if name.endswith("/METADATA")))
    assert all(b"extra ==" in line for line in re.findall(b"Requires-Dist.*", metadata))
    assert all(name.startswith("sparsel") for name in names)
    assert {"sparsel/lib/libsparsel.so", "sparsel/lib/libsparsel_torch.so"} <= set(names)
    assert "sparsel/lib/sparsel_plugins/libsparsel_tcp.so" in names
    assert "sparsel/bin/sparsel-conformance" in names
    assert any(name.startswith("sparsel/include/sparsel/") for name in names)


@pytest.mark.parametrize("stack", ["oldest", "newest-with-pyg"])
def test_same_wheel_under_pyg(wheels, stack, tmp_path):
    environment = with_torch(stack, tmp_path)
    environment.pip("install", "--no-index", *wheels.values())
    check_plain_import(environment)
    check_companions(environment)
    check_example(environment)

    # The takeovers depend on details of torch, and the wheel's kernels come from another compiler.
    suites = ROOT / "tests" / "torch"
    parts = "ops", "takeover", "pyg", "embeddings", "tables/test_steps.py"
    environment.run("python", "-m", "pytest", *(suites / part for part in parts))
    environment.run("python", "-m", "pytest", suites / "companions", "-k", "not metis")
    check_distributed(environment)


def test_same_wheel_on_the_newest_torch(wheels, tmp_path):
    environment = with_torch("newest", tmp_path)
    environment.pip("install", "--no-index", *wheels.values())
    check_plain_import(environment)
    check_without_pyg(environment)

    suites = ROOT / "tests" / "torch"
    tests = suites / "takeover" / "test_sparse_mm.py", suites / "ops" / "test_declarations.py"
    environment.run("python", "-m", "pytest", *tests, "-k", "not torchscript")
    environment.run("python", "-m", "pytest", suites / "ops", "-k", "compil and not script")
    check_distributed(environment)


@pytest.mark.parametrize("stack", ["oldest", "newest"])
def test_jagged_operators_and_tables_without_fbgemm(wheels, stack, tmp_path):
    environment = with_torch(stack, tmp_path)
    environment.pip("install", "--no-index", wheels["sparsel"])
    tests = sorted((ROOT / "tests" / "torch" / "ops").glob("test_jagged*.py"))
    tests += [
        ROOT / "tests" / "torch" / "tables" / f"test_{n}.py"
        for n in ("known_faults", "nn", "saving")
    ]
    options = ["-k", "not script and not traced"] if stack == "newest" else []
    environment.run("python", "-m", "pytest", *tests, *options)


def test_fbgemm_for_another_torch_is_explained(wheels, tmp_path):
    environment = with_torch("oldest", tmp_path)
    environment.pip("install", "--no-deps", wheels["sparsel"], "fbgemm-gpu-cpu==1.9.*")
    code = "import torch, sparsel.fbgemm; print(torch.ops.fbgemm.invert_permute(torch.arange(2)))"
    result = environment.run("python", "-c", code)
    assert result.stdout == "tensor([0, 1])\n"
    assert "is built for torch 2.14, and this is torch 2.10" in result.stderr


@pytest.mark.parametrize("source", ["archive", "git"])
def test_install_from_source(dist, source, tmp_path):
    url = f"git+{ROOT.as_uri()}"
    from_git = url, f"{url}#subdirectory=packaging/torch-sparse"
    archives = *dist.glob("sparsel-*.tar.gz"), *dist.glob("torch_sparse-*.tar.gz")
    builder = Environment(sys.executable, tmp_path / "builder")
    builder.pip("wheel", "--no-deps", *(from_git if source == "git" else archives))
    for stack in STACKS:
        environment = with_torch(stack, tmp_path / stack)
        environment.pip("install", "--no-index", *builder.path.glob("*.whl"))
        check_plain_import(environment)
        (check_without_pyg if stack == "newest" else check_example)(environment)


def test_uninstalling_leaves_nothing(wheels, tmp_path):
    environment = with_torch("oldest", tmp_path / "environment")
    environment.pip("list")
    before = set(environment.path.rglob("*"))
    environment.pip("install", "--no-index", *wheels.values())
    imports = f"import torch_geometric, {', '.join(wheels)}, sparsel.distributed, sparsel.nn"
    environment.run("sparsel", "run", "--profile", "-c", imports)
    environment.pip("uninstall", "--yes", *wheels)
    assert set(environment.path.rglob("*")) == before


@pytest.mark.parametrize("is_uninstalled_first", [False, True])
def test_the_originals_install_over_ours(wheels, original_python, is_uninstalled_first, tmp_path):
    environment = Environment(original_python, tmp_path / "environment")
    environment.pip("install", "--no-index", *wheels.values())
    code = "import sysconfig; print(sysconfig.get_path('platlib'))"
    originals = Path(run(original_python, "-c", code).stdout.strip())
    (environment.site_packages / "torch.pth").write_text(str(originals))
    names = "torch_sparse", "torch_scatter", "torch_cluster", "pyg_lib"
    if is_uninstalled_first:
        environment.pip("uninstall", "--yes", *names)
    theirs = [repacked(name, originals, tmp_path) for name in names]
    environment.pip("install", "--no-deps", "--force-reinstall", *theirs)
    for name in names:
        where = environment.evaluate(f"import {name} as m; print(m.__file__)")
        assert Path(where) == environment.site_packages / name / "__init__.py"
        assert Path(where).read_text() == (originals / name / "__init__.py").read_text()
        assert not list(environment.site_packages.glob(f"{name}*sparsel*"))


def repacked(name, site_packages, folder):
    """A wheel of an installed package. The originals' own are on no index."""
    (metadata,) = site_packages.glob(f"{name}-*.dist-info")
    path = folder / f"{metadata.name.removesuffix('.dist-info')}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for file in PathDistribution(metadata).files:
            if file.suffix != ".pyc" and file.locate().exists():
                wheel.write(file.locate(), str(file))
    return path


def test_install_over_the_original(dist, wheels, original_python, tmp_path):
    environment = with_torch("oldest", tmp_path)
    code = "import sysconfig; print(sysconfig.get_path('platlib'))"
    for folder in Path(run(original_python, "-c", code).stdout.strip()).glob("torch_sparse*"):
        shutil.copytree(folder, environment.site_packages / folder.name)

    environment.pip("install", "--no-index", wheels["sparsel"])
    assert info(environment)["torch_sparse"]["provider"] == "original"
    check_example(environment)

    page = (ROOT / "docs" / "install.md").read_text()
    (command,) = re.findall(r"^pip (.* --find-links dist .*)$", page, re.MULTILINE)
    environment.pip(*(dist if word == "dist" else word for word in command.split()))
    assert not list(environment.site_packages.glob("torch_sparse/*.so"))
    for requirement in ("torch-sparse==0.6.18", "torch_sparse>=0.6.13"):
        assert "already satisfied" in environment.pip("install", "--no-index", requirement).stdout
    check_plain_import(environment)


def test_missing_torch_is_explained(wheels, tmp_path):
    environment = Environment(sys.executable, tmp_path)
    environment.pip("install", "--no-index", *wheels.values())
    report = info(environment)
    assert report["instruction_set"]["selected"] in report["instruction_set"]["supported"]
    assert report["torch"]["remedy"] == report["backends"]["remedy"] == "pip install 'torch>=2.10'"
    failure = environment.run("python", "-c", "import torch_sparse", check=False)
    assert "torch" in failure.stderr.splitlines()[-1]


def test_old_torch_is_explained_and_left_alone(wheels, original_python, tmp_path):
    run(original_python, "-m", "venv", "--system-site-packages", tmp_path)
    environment = Environment(original_python, tmp_path)
    environment.pip("install", "--no-index", wheels["sparsel"])
    assert info(environment)["backends"]["remedy"] == "pip install 'torch>=2.10'"
    result = environment.run("sparsel", "run", "-c", "import torch; print(torch.__version__)")
    assert "torch runs without sparsel" in result.stderr
    assert result.stdout.partition("+")[0].strip() in result.stderr
