import json
from pathlib import Path

import torch

import sparsel
from sparsel import _info
from tests.processes import SPARSEL, run


def test_json_describes_this_environment():
    report = json.loads(run(SPARSEL, "info", "--json").stdout)
    assert report["sparsel"]["version"] == sparsel.__version__
    assert report["torch"]["version"] == torch.__version__
    assert report["instruction_set"]["selected"] in report["instruction_set"]["supported"]
    assert report["backends"]["cpu"] == "cpu"
    [cpu] = report["devices"]["found"]
    assert (cpu["device"], cpu["backend"]) == ("cpu", "cpu")
    assert report["torch_sparse"]["provider"] == "sparsel"
    assert [plugin["name"] for plugin in report["plugins"]["loaded"]] == [
        "roce",
        "shm",
        "tcp",
        "ub",
    ]
    # TensorFlow has an environment of its own.
    assert [title for title, section in report.items() if "remedy" in section] == ["tensorflow"]


def test_text_shows_every_section_and_its_remedy(monkeypatch):
    monkeypatch.setenv("SPARSEL_DISABLE", "1")
    report = _info.collect()
    text = _info.as_text(report)
    assert [line.split()[0] for line in text.splitlines() if line[0] != " "] == list(report)
    assert text.splitlines()[-1].split() == ["remedy:", "unset", "SPARSEL_DISABLE"]


def test_a_device_without_its_native_kernels_gets_a_remedy():
    text = run(SPARSEL, "info", env={"SPARSEL_BACKEND": "portable"}).stdout
    assert "portable back end, as SPARSEL_BACKEND is 'portable': unset SPARSEL_BACKEND" in text


def test_faults_get_a_reason_and_a_remedy(tmp_path):
    original = tmp_path / "torch_sparse.py"
    original.write_text("raise OSError('built for another torch')")
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError('no torch here', name='torch')")
    env = {"PYTHONPATH": tmp_path, "SPARSEL_ISA": "mmx", "HCOMM_NIC_PLUGIN_SO": original}
    report = json.loads(run(SPARSEL, "info", "--json", env=env).stdout)

    assert report["torch_sparse"]["provider"] == "original"
    assert Path(report["torch_sparse"]["path"]) == original
    assert "sparsel run" in report["torch_sparse"]["remedy"]
    assert report["torch"]["reason"] == "no torch here"
    assert report["torch"]["remedy"] == "pip install 'torch>=2.10'"
    assert "mmx" in report["instruction_set"]["reason"]
    assert report["instruction_set"]["remedy"] == "correct or unset SPARSEL_ISA"
    [skipped] = report["plugins"]["skipped"]
    assert skipped == {"path": str(original), "reason": f"{original}: file too short"}
    assert f"skipped:   {original}: {skipped['reason']}" in _info.as_text(report)
