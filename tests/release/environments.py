"""Python environments outside the checkout, to install sparsel into.

torch is large, so each version is installed once, under build/envs. A test gets a new, empty
environment that sees one of those.
"""

import functools
import shutil
from pathlib import Path

import pytest

from tests.processes import ROOT, run

# name: (Python version, requirements)
STACKS = {
    "oldest": ("3.10", ["torch==2.10.*", "torch-geometric"]),
    # PyG 2.8 calls torch.jit.script when it is imported, and torch 2.16 has none.
    "newest-with-pyg": ("3.13", ["torch<2.16", "torch-geometric"]),
    "newest": ("3.13", ["torch"]),
}


class Environment:
    def __init__(self, python, path):
        self.path = path
        self.python = path / "bin" / "python"
        if not self.python.exists():
            run(python, "-m", "venv", path)
        (self.site_packages,) = path.glob("lib/python3.??/site-packages")

    def run(self, program, *arguments, **options):
        return run(self.path / "bin" / program, *arguments, cwd=self.path, **options)

    def pip(self, *arguments, **options):
        return self.run("python", "-m", "pip", *arguments, **options)

    def evaluate(self, code):
        return self.run("python", "-c", code).stdout.strip()


def with_torch(stack, path):
    base = _stack(stack)
    environment = Environment(base.python, path)
    (environment.site_packages / "torch.pth").write_text(str(base.site_packages))
    return environment


@functools.cache
def _stack(name):
    version, requirements = STACKS[name]
    environment = Environment(_find_python(version), ROOT / "build" / "envs" / name)
    environment.pip("install", "--upgrade", *requirements, "scipy", "pytest", "hypothesis")
    return environment


def _find_python(version):
    python = shutil.which(f"python{version}")
    if python is None:
        pytest.fail(f"put python{version} on PATH")
    where = run(python, "-c", "import sys; print(sys.executable)", env={"PYENV_VERSION": version})
    return Path(where.stdout.strip())
