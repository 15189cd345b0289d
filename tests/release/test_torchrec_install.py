"""The `fbgemm-gpu` distribution, alone and beside FBGEMM's CPU build."""

import json
import sys
import sysconfig
import zipfile
from pathlib import Path

from tests.processes import ROOT
from tests.release.environments import Environment, with_torch

ORIGINAL, OURS = "fbgemm-gpu-cpu==1.9.*", "1.9.0+sparsel"
TESTS = ROOT / "tests" / "torch" / "fbgemm_gpu_api"
TRAIN = """
import torch, torchrec, fbgemm_gpu
from torchrec.modules.fused_embedding_modules import FusedEmbeddingBagCollection
films = torchrec.EmbeddingBagConfig(9, 4, "films", feature_names=["seen"])
tables = FusedEmbeddingBagCollection([films], torch.optim.SGD, {"lr": 0.5})
batch = torchrec.KeyedJaggedTensor(["seen"], torch.tensor([3]), lengths=torch.tensor([1]))
before = tables(batch).values()
before.sum().backward()
torch.testing.assert_close(tables(batch).values(), before - 0.5)
print(fbgemm_gpu.__version__)
"""


def beside_our_torch(path):
    """It sees this environment's torch, which FBGEMM supports, and TorchRec, but no FBGEMM."""
    environment = Environment(sys.executable, path / "env")
    (path / "shared").mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.startswith(("fbgemm", "sparsel", "_sparsel")):
            (path / "shared" / entry.name).symlink_to(entry)
    (environment.site_packages / "torch.pth").write_text(str(path / "shared"))
    return environment


def trains_with(environment):
    return "ours" if environment.evaluate(TRAIN) == OURS else "original"


def test_the_wheel_owns_no_file_of_the_package(wheels):
    assert wheels["fbgemm_gpu"].name == f"fbgemm_gpu-{OURS}-py3-none-any.whl"
    with zipfile.ZipFile(wheels["fbgemm_gpu"]) as wheel:
        files = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert files == {"_sparsel_fbgemm_gpu.py", "sparsel_fbgemm_gpu.pth"}


def test_the_original_comes_second_and_goes_first(wheels, tmp_path):
    environment = beside_our_torch(tmp_path)
    environment.pip("install", "--no-index", wheels["sparsel"], wheels["fbgemm_gpu"])
    assert trains_with(environment) == "ours"
    environment.pip("install", "--no-deps", ORIGINAL)
    assert trains_with(environment) == "original"
    environment.pip("uninstall", "--yes", "fbgemm-gpu-cpu")
    assert trains_with(environment) == "ours"

    environment.pip("uninstall", "--yes", "fbgemm-gpu")
    assert not list(environment.site_packages.glob("*fbgemm*"))
    failure = environment.run("python", "-c", "import fbgemm_gpu", check=False)
    assert "No module named 'fbgemm_gpu'" in failure.stderr
    assert environment.run("sparsel", "run", "-c", TRAIN).stdout.strip() == OURS


def test_the_original_comes_first_and_stays(wheels, tmp_path):
    environment = beside_our_torch(tmp_path)
    environment.pip("install", "--no-deps", ORIGINAL)
    environment.pip("install", "--no-index", wheels["sparsel"], wheels["fbgemm_gpu"])
    assert trains_with(environment) == "original"
    for distribution in ("sparsel", "fbgemm-gpu"):
        environment.pip("uninstall", "--yes", distribution)
        assert trains_with(environment) == "original"


def test_torchrec_on_a_torch_that_fbgemm_does_not_support(wheels, tmp_path):
    environment = with_torch("oldest", tmp_path)
    requirements = "torchrec==1.9.*", "torch==2.10.*"  # The latest tensordict would upgrade torch.
    environment.pip("install", wheels["sparsel"], wheels["fbgemm_gpu"], *requirements)
    assert not (environment.site_packages / "fbgemm_gpu").exists()
    report = json.loads(environment.run("sparsel", "info", "--json").stdout)
    assert report["torch"]["version"].startswith("2.10.")
    assert report["fbgemm_gpu"]["provider"] == "sparsel"
    assert trains_with(environment) == "ours"
    alone = [TESTS / f"inner_{name}.py" for name in ("classes", "hashing", "operators")]
    # This torch's compiler refuses a backward pass that writes to a parameter.
    options = "-k", "not fused-compile"
    environment.run("python", "-m", "pytest", *alone, TESTS / "test_two_ranks.py", *options)

    environment.pip("install", "--no-deps", ORIGINAL)
    result = environment.run("python", "-c", TRAIN)
    assert result.stdout.strip() == OURS
    assert "is built for torch 2.14, and this is torch 2.10" in result.stderr
