"""sparsel-tensorflow, installed as a user would: alone, from git, and beside `sparsel`."""

import json
import os
import re
import sys
import zipfile

import pytest

from tests.processes import ROOT, profile_rows, run
from tests.release.environments import Environment

PROGRAM = """
import tensorflow as tf
ids = tf.range(5000)
print(tf.sparse.segment_sum(tf.ones([3, 2]), ids % 3, ids * 0).numpy())
"""
WITH_IMPORT = f"""
import sparsel_tensorflow
sparsel_tensorflow._plugin.take_counts()
{PROGRAM}
print(*sparsel_tensorflow._plugin.take_counts())
"""
EXPECTED = "[[5000. 5000.]]\n('SparseSegmentSum', '')"
ON_THE_DEVICE = """
import sparsel_tensorflow, tensorflow as tf
sparsel_tensorflow.enable_device()
product = tf.ones([1, 3]) @ tf.ones([3, 1])
print(product.device, product.numpy())
"""
SOURCE = ROOT / "frontends" / "tensorflow"


def with_tensorflow(path):
    """A new environment that sees the development one's packages, but not the checkout."""
    if "SPARSEL_TENSORFLOW_PYTHON" not in os.environ:
        pytest.fail("set SPARSEL_TENSORFLOW_PYTHON, or use `make test-release`")
    python = os.environ["SPARSEL_TENSORFLOW_PYTHON"]
    packages = run(python, "-c", "import sysconfig; print(sysconfig.get_path('platlib'))").stdout
    environment = Environment(python, path)
    (environment.site_packages / "tensorflow.pth").write_text(packages)
    return environment


def install(environment, *requirements):
    # Otherwise pip would take the development environment's metadata for an installation.
    environment.pip("install", "--ignore-installed", *requirements)


@pytest.fixture(scope="module")
def wheel(dist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    (archive,) = dist.glob("sparsel_tensorflow-*.tar.gz")
    with_tensorflow(folder / "builder").pip("wheel", "--wheel-dir", folder, archive)
    (path,) = folder.glob("*.whl")
    return path


def test_the_wheel_holds_one_package_and_requires_nothing(wheel):
    assert re.fullmatch(r"sparsel_tensorflow-[\d.]+-py3-none-linux_\w+\.whl", wheel.name)
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("/METADATA")))
    assert all(b"extra ==" in line for line in re.findall(rb"Requires-Dist.*", metadata))
    assert all(name.startswith("sparsel_tensorflow") for name in names)
    libraries = [name for name in names if name.endswith(".so")]
    assert sorted(libraries) == [
        "sparsel_tensorflow/lib/libsparsel_tensorflow.so",
        "sparsel_tensorflow/lib/libsparsel_tensorflow_device.so",
    ]


def test_the_wheel_works_alone_and_explains_another_tensorflow(wheel, tmp_path):
    environment = with_tensorflow(tmp_path)
    install(environment, "--no-index", wheel)
    assert environment.evaluate(WITH_IMPORT) == EXPECTED
    assert environment.evaluate(ON_THE_DEVICE).endswith("SPARSEL:0 [[3.]]")

    version = environment.site_packages / "sparsel_tensorflow" / "lib" / "tensorflow_version.txt"
    version.write_text("2.21.0")
    result = environment.run("python", "-c", "import sparsel_tensorflow", check=False)
    assert result.returncode == 1
    assert "was built for TensorFlow 2.21.0" in result.stderr


@pytest.mark.parametrize(("vendor", "chip"), [("cuda", "sm_90"), ("hip", "gfx906")])
def test_a_build_for_a_gpu_runs_on_it_or_says_why_not(vendor, chip, tmp_path, monkeypatch):
    monkeypatch.setenv("SPARSEL_GPU", vendor)
    monkeypatch.setenv("SPARSEL_GPU_ARCH", chip)
    environment = with_tensorflow(tmp_path)
    install(environment, SOURCE)
    result = environment.run("python", "-c", ON_THE_DEVICE, check=False)
    assert "[[3.]]" in result.stdout or "the device cannot start: the GPU" in result.stderr
    on_host = ON_THE_DEVICE.replace("enable_device()", "enable_device('host')")
    assert environment.evaluate(on_host).endswith("SPARSEL:0 [[3.]]")


def test_missing_tensorflow_is_explained(wheel, tmp_path):
    environment = Environment(sys.executable, tmp_path)
    building = environment.pip("install", SOURCE, check=False)
    assert "pip install 'tensorflow-cpu==2.22.*'" in " ".join(building.stderr.split())
    install(environment, "--no-index", wheel)
    importing = environment.run("python", "-c", "import sparsel_tensorflow", check=False)
    assert "needs TensorFlow" in importing.stderr


def test_from_git_and_beside_sparsel(tmp_path):
    environment = with_tensorflow(tmp_path)
    url = f"git+{ROOT.as_uri()}"
    install(environment, url, f"{url}#subdirectory=frontends/tensorflow")
    with_other_core = "from sparsel import _native; _native.instruction_set()\n" + WITH_IMPORT
    assert environment.evaluate(with_other_core) == EXPECTED
    rows = profile_rows(environment.run("sparsel", "run", "--profile", "-c", PROGRAM).stderr)
    assert rows["SparseSegmentSum", "sparsel", "cpu back end"] == 1
    report = json.loads(environment.run("sparsel", "info", "--json").stdout)
    assert report["tensorflow"]["plugin"] == "sparsel_tensorflow"

    environment.pip("uninstall", "--yes", "sparsel")
    assert environment.evaluate(WITH_IMPORT) == EXPECTED
