"""Who serves an operator, in each way of starting a program."""

import sys
import textwrap

import pytest
import torch

from tests.processes import ROOT, SPARSEL, profile_rows, run

HIDE_FBGEMM = "import sys; sys.modules['fbgemm_gpu'] = None\n"
PERMUTE = """
import torch
def permute(dtype):
    x = torch.tensor([[1.0, 2.0, 3.0]]).to(dtype).requires_grad_()
    lists = map(torch.tensor, ([0, 1, 3], [1, 0], [0, 2, 3], [1, 0]))
    out = torch.ops.fbgemm.permute_pooled_embs_auto_grad(x, *lists)
    out.backward(x.detach())
    assert out.tolist() == [[2, 3, 1]] and x.grad.tolist() == [[3, 1, 2]]
"""
BOTH_PASSES = {
    (f"fbgemm.permute_pooled_embs_auto_grad{part}", "sparsel"): 1 for part in ("", ".backward")
}


def profiled(code, **options):
    return run(SPARSEL, "run", "--profile", "-c", PERMUTE + textwrap.dedent(code), **options)


def servers(result):
    return {(name, by): calls for (name, by, _), calls in profile_rows(result.stderr).items()}


@pytest.mark.parametrize("modules", ["sparsel.fbgemm, fbgemm_gpu", "fbgemm_gpu, sparsel.fbgemm"])
def test_either_import_order_takes_over_quietly(modules):
    code = f"import {modules}, torch; torch.ops.fbgemm.invert_permute(torch.tensor([0, 0]))"
    errors = run(sys.executable, "-c", code, check=False).stderr
    assert errors.startswith("Traceback")
    assert "invert_permute: permute must be a permutation" in errors


def test_run_takes_over_and_hands_back_what_it_declines():
    code = """
    import fbgemm_gpu
    permute(torch.float32)
    permute(torch.complex64)
    torch.ops.fbgemm.invert_permute(torch.arange(3))
    """
    rows = profile_rows(profiled(code).stderr)
    why = "pooled_embs has dtype torch.complex64"
    assert rows["fbgemm.permute_pooled_embs_auto_grad", "original", why] == 1
    assert all(rows[name, by, "cpu back end"] == 1 for name, by in BOTH_PASSES)
    assert rows["fbgemm.invert_permute", "sparsel", "cpu back end"] == 1


def test_other_devices_keep_their_kernels_and_get_the_missing_ones():
    code = """
    import fbgemm_gpu
    from sparsel.fbgemm._serving import originals
    vendor = torch.library.Library("fbgemm", "IMPL")
    with originals():
        vendor.impl("invert_permute", lambda permute: -permute, "CUDA")
    vendor.impl("invert_permute", lambda permute: 10 * permute, "PrivateUse1")
    permute = torch.tensor([1, 2, 0])
    for device in ("CUDA", "PrivateUse1", "XPU"):
        kernel = torch.library.get_kernel("fbgemm::invert_permute", device)
        print(kernel.call_boxed(torch._C._dispatch_keys(permute), permute).tolist())
    """
    result = profiled(code)
    assert result.stdout.splitlines() == ["[-1, -2, 0]", "[10, 20, 0]", "[2, 0, 1]"]
    assert profile_rows(result.stderr) == {
        ("fbgemm.invert_permute", "original", "the device has a kernel of its own"): 1,
        ("fbgemm.invert_permute", "sparsel", "portable back end"): 1,
    }


def test_gpu_kernels_displace_others_only_when_asked():
    """The CPU's library and tensors stand in for a card's."""
    code = """
    import fbgemm_gpu, sparsel.fbgemm
    from sparsel._ops import backends
    from sparsel.fbgemm import _serving
    vendor = torch.library.Library("fbgemm", "IMPL")
    backends._CHOICES["cuda"] = backends._CHOICES["cpu"]
    taken = []
    _serving._Operator._install_native = lambda self, key, *_: taken.append((self.name, key))
    x, *lists = map(torch.tensor, ([[1, 2, 3]], [0, 1, 3], [1, 0], [0, 2, 3], [1, 0]))
    with _serving.originals():
        vendor.impl("invert_permute", lambda permute: -permute, "CUDA")
        vendor.impl("permute_pooled_embs", lambda x, *lists: -x, "CUDA")
    for backends._FORCED in ("", "gpu"):
        with _serving.originals():
            taken.clear()
        kernel = torch.library.get_kernel("fbgemm::permute_pooled_embs", "CUDA")
        print(
            ("offsets_range", "CUDA") in taken,
            ("invert_permute", "CUDA") in taken,
            kernel.call_boxed(torch._C._dispatch_keys(x), x, *lists).tolist(),
        )
    """
    lines = run(sys.executable, "-c", PERMUTE + textwrap.dedent(code)).stdout.splitlines()
    assert lines == ["True False [[-1, -2, -3]]", "True True [[2, 3, 1]]"]


def test_the_operators_pass_their_tests_without_fbgemm():
    tests = sorted((ROOT / "tests" / "torch" / "ops").glob("test_jagged*.py"))
    options = ["-p", "tests.torch.fbgemm.without_fbgemm", "-k", "not spoiled"]
    run(sys.executable, "-m", "pytest", *options, *tests, cwd=ROOT)


def test_run_defines_the_operators_when_they_are_first_used():
    code = """
    assert "sparsel.fbgemm" not in sys.modules
    permute(torch.float32)
    assert not hasattr(torch.ops.fbgemm, "no_such_operator")
    permute(torch.complex64)
    """
    result = profiled(HIDE_FBGEMM + textwrap.dedent(code), check=False)
    assert servers(result) == BOTH_PASSES
    assert result.stderr.startswith("Traceback")  # No warning comes before the refusal.
    assert "because pooled_embs has dtype torch.complex64, and no fbgemm_gpu" in result.stderr


def test_disable_leaves_the_original_in_charge():
    result = profiled("import sparsel.fbgemm; permute(torch.float32)", env={"SPARSEL_DISABLE": 1})
    assert "No call reached sparsel" in result.stderr


def write_package(folder, source):
    (folder / "fbgemm_gpu").mkdir()
    (folder / "fbgemm_gpu" / "__init__.py").write_text(textwrap.dedent(source))


def test_an_fbgemm_that_cannot_load_is_explained(tmp_path):
    write_package(tmp_path, "raise OSError('undefined symbol: _ZN3c10')")
    (info := tmp_path / "fbgemm_gpu_cpu-1.2.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: fbgemm-gpu-cpu\nVersion: 1.2.0\n")
    (info / "top_level.txt").write_text("fbgemm_gpu\n")
    code = "import sparsel.fbgemm; permute(torch.float32)\n"
    code += "import fbgemm_gpu; print(fbgemm_gpu.__version__)"
    result = run(sys.executable, "-c", PERMUTE + code, env={"PYTHONPATH": tmp_path})
    message = "cannot load: fbgemm-gpu-cpu 1.2.0 is built for torch 2.7, and this is torch 2."
    assert result.stdout == "1.9.0+sparsel\n"
    assert result.stderr.count(f"UserWarning: fbgemm_gpu {message}") == 1
    assert "undefined symbol: _ZN3c10" in result.stderr


@pytest.mark.parametrize(
    "attempt", ["", "from fbgemm_gpu.sparse_ops import __doc__; assert __doc__\n"]
)
def test_run_serves_beside_an_fbgemm_that_cannot_load(tmp_path, attempt):
    source = """
    import torch
    from . import sparse_ops
    assert not hasattr(torch.ops.fbgemm, "invert_permute")
    raise OSError("undefined symbol: _ZN3c10")
    """
    write_package(tmp_path, source)
    (tmp_path / "fbgemm_gpu" / "sparse_ops.py").touch()  # It must not outlive its package.
    result = profiled(attempt + "permute(torch.float32)", env={"PYTHONPATH": tmp_path})
    assert servers(result) == BOTH_PASSES
    assert f"and this is torch {torch.__version__} (undefined symbol: _ZN3c10)" in result.stderr


def test_run_loads_an_fbgemm_that_the_program_does_not_import():
    result = profiled("permute(torch.float32); torch.ops.fbgemm.jagged_softmax")
    assert servers(result) == BOTH_PASSES


def test_disable_keeps_what_nobody_else_has_and_a_late_fbgemm_does_not_abort():
    code = """
    import sparsel.fbgemm
    permute(torch.float32)
    del sys.modules["fbgemm_gpu"]
    import fbgemm_gpu
    print(fbgemm_gpu.__version__)
    """
    result = profiled(HIDE_FBGEMM + textwrap.dedent(code), env={"SPARSEL_DISABLE": 1})
    assert result.stdout == "1.9.0+sparsel\n"
    assert "has defined its operators; import it first. sparsel's takes" in result.stderr
    assert servers(result) == BOTH_PASSES


def test_an_unknown_schema_is_left_alone(tmp_path):
    source = """
    import torch
    library = torch.library.Library("fbgemm", "DEF")
    library.define("permute_pooled_embs(Tensor x) -> Tensor")
    library.impl("permute_pooled_embs", lambda x: x + 1, "CPU")
    """
    write_package(tmp_path, source)
    code = "import fbgemm_gpu; print(torch.ops.fbgemm.permute_pooled_embs(torch.ones(1)).item())"
    result = profiled(code, env={"PYTHONPATH": tmp_path})
    assert result.stdout == "2.0\n"
    assert "fbgemm.permute_pooled_embs was left as it is" in result.stderr
