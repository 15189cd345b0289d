from benchmarks.harness import results
from benchmarks.harness.command import main
from tests.torch.benchmarks.test_suites import TENSORFLOW_SUITES


def test_every_suite_runs_and_agrees_with_stock(tmp_path, capsys):
    output = tmp_path / "results.json"
    arguments = ["--quick", "--graph", "powerlaw-2k", "--peer", "TensorFlow"]
    arguments += ["--peer", "the device without that pass"]
    arguments += ["--output", str(output), "--suite", *TENSORFLOW_SUITES]
    assert main(arguments) == 0, capsys.readouterr().out
    report = results.load(output)
    assert list(report) == TENSORFLOW_SUITES
    cases = [case for group in results.groups(report) for case in group["cases"]]
    assert all(case["timings"][0]["agrees"] and case["ratios"] for case in cases)
