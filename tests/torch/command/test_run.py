"""`sparsel run` behaves as plain `python` does, except that sparsel is switched on."""

import signal
import subprocess
import sys
import textwrap

import pytest

from tests.processes import SPARSEL, run

SHOW_ITSELF = """
import sys
print(__name__, sys.argv, sys.path, sys.flags, sys.warnoptions, sys.stdout.write_through)
"""
WHOSE_TORCH_SPARSE = """
import importlib.util
print("_dropin" in importlib.util.find_spec("torch_sparse").origin)
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    return write


@pytest.fixture
def original(write, tmp_path):
    """An environment in which a plain import gets some other torch_sparse."""
    write("site/torch_sparse/__init__.py", "")
    return {"PYTHONPATH": tmp_path / "site"}


def outcome(*command, **options):
    result = run(*command, check=False, **options)
    return result.returncode, result.stdout, result.stderr


@pytest.mark.parametrize(
    "program",
    [
        ["show.py"],
        ["show.py", "--profile", "-h", "--", "-m", "two words", "", "$HOME", "é"],
        ["-m", "show", "--help"],
        ["-mshow", "x"],
        ["-c", SHOW_ITSELF, "--profile"],
        ["-", "x"],
        ["missing.py"],
        ["-m", "missing"],
    ],
)
def test_arguments_pass_through(write, program):
    write("show.py", SHOW_ITSELF)
    expected = outcome(sys.executable, *program, input=SHOW_ITSELF)
    code, stdout, stderr = outcome(SPARSEL, "run", *program, input=SHOW_ITSELF)
    assert (code, stdout) == expected[:2]
    assert stderr.partition(": ")[2] == expected[2].partition(": ")[2]  # After Python's own path.


@pytest.mark.parametrize(
    ("options", "launcher"),
    [
        ([], ["-m", "sparsel"]),
        ([], ["-msparsel"]),
        (["-u"], ["-um", "sparsel"]),
        (["-O", "-W", "error"], ["-O", "-W", "error", "-m", "sparsel"]),
        (["-u"], ["-u", SPARSEL]),
    ],
)
def test_interpreter_options_pass_through(write, options, launcher):
    write("show.py", SHOW_ITSELF)
    expected = outcome(sys.executable, *options, "show.py", "x")
    assert outcome(sys.executable, *launcher, "run", "show.py", "x") == expected


@pytest.mark.parametrize(
    "ending",
    [
        "raise SystemExit(7)",
        "raise SystemExit('message')",
        "def f(): return 1 / 0\nf()",
        "import no_such_module",
        "def (",
        "raise KeyboardInterrupt",
        "import os; os._exit(3)",
        "import os, signal; os.kill(os.getpid(), signal.SIGTERM)",
    ],
)
def test_exit_code_and_traceback_pass_through(write, ending):
    write("ends.py", ending)
    expected = outcome(sys.executable, "ends.py")
    assert expected[0] != 0
    assert outcome(SPARSEL, "run", "ends.py") == expected


def test_signals_reach_the_program(write):
    write(
        "waits.py",
        """
        import signal, sys, time
        signal.signal(signal.SIGUSR1, lambda *_: sys.exit(42))
        print("ready", flush=True)
        time.sleep(30)
        """,
    )
    with subprocess.Popen([SPARSEL, "run", "waits.py"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGUSR1)
        assert process.wait() == 42


@pytest.mark.parametrize("text", ["print('customized')", "raise ValueError('broken')"])
def test_existing_sitecustomize_runs_once(write, tmp_path, text):
    write("site/sitecustomize.py", f"import sys\nif sys.argv[0] == '-c': {text}")
    program = ["-c", "import sys; print(sys.modules.get('sitecustomize'), sys.path)"]
    env = {"PYTHONPATH": tmp_path / "site"}
    expected = outcome(sys.executable, *program, env=env)
    assert "customized" in expected[1] or "broken" in expected[2]
    assert outcome(SPARSEL, "run", *program, env=env) == expected


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="Python no longer asks such a finder")
def test_finders_and_loaders_of_the_older_kind():
    program = """
import sys, types
from importlib.machinery import PathFinder
from sparsel import _imports

class Old:
    def find_module(self, name, path=None):
        return self if name == "made_up" else None

    def load_module(self, name):
        return sys.modules.setdefault(name, types.ModuleType(name, "loaded"))

sys.meta_path.insert(sys.meta_path.index(PathFinder), Old())
_imports.when_imported("made_up", lambda module: print(module.__doc__))
import made_up, torch, torch_sparse
print(torch_sparse.backend_name(), "sparsel._takeover.sparse_mm" in sys.modules)
"""
    assert run(SPARSEL, "run", "-c", program).stdout.split() == ["loaded", "cpu", "True"]


def test_no_framework_is_loaded_unasked():
    code = "import sys, sparsel; sparsel.install(); print({'torch', 'numpy'} & set(sys.modules))"
    assert run(SPARSEL, "run", "--profile", "-c", code).stdout == "set()\n"


def test_torch_sparse_is_ours_though_the_original_is_installed(original):
    assert run(sys.executable, "-c", WHOSE_TORCH_SPARSE, env=original).stdout == "False\n"
    assert run(SPARSEL, "run", "-c", WHOSE_TORCH_SPARSE, env=original).stdout == "True\n"


def test_disable_leaves_the_original(original):
    env = {**original, "SPARSEL_DISABLE": 1}
    assert run(SPARSEL, "run", "-c", WHOSE_TORCH_SPARSE, env=env).stdout == "False\n"


@pytest.mark.parametrize(
    ("launcher", "preamble"),
    [([SPARSEL, "run"], ""), ([sys.executable], "import sparsel; sparsel.install()")],
)
def test_children_are_served(write, original, launcher, preamble):
    write("child.py", WHOSE_TORCH_SPARSE)
    write(
        "parent.py",
        f"""
        {preamble}
        import child, subprocess, sys
        subprocess.run([sys.executable, "child.py"], check=True)
        """,
    )
    assert run(*launcher, "parent.py", env=original).stdout == "True\nTrue\n"


def test_child_python_without_sparsel_is_left_alone(tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", "bare")
    code = "import subprocess; subprocess.run(['bare/bin/python', '-c', 'print(1)'], check=True)"
    assert outcome(SPARSEL, "run", "-c", code) == (0, "1\n", "")


def test_under_torchrun(write, original):
    write("rank.py", WHOSE_TORCH_SPARSE + "import os, sys; print(os.environ['RANK'], sys.argv)")
    torchrun = [SPARSEL.with_name("torchrun"), "--nproc-per-node=2", "--rdzv-backend=c10d"]
    loopback = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    result = run(*torchrun, *loopback, "-m", "sparsel", "run", "rank.py", "x", env=original)
    assert result.stdout.count("True") == result.stdout.count("['rank.py', 'x']") == 2


LATE = """
import sys
sys.modules["torch_sparse"] = None  # As if it were not installed.
import torch, sparsel
from torch_geometric.nn import GCNConv
from torch_geometric.utils import sparse
del sys.modules["torch_sparse"]
layer, given = GCNConv(8, 8), (torch.ones(100, 8), torch.randint(100, [2, 100_000]))
expected = layer(*given)
sparsel.install()
with torch.autograd.profiler.profile() as profile:
    torch.testing.assert_close(layer(*given), expected)
print({"aten::scatter_add_", "sparsel::select_edges"} & {e.name for e in profile.function_events})
print(sparse.index2ptr(torch.tensor([0, 9, 1, 9])[::2], 2).tolist())
"""


def test_install_after_pyg_reaches_its_layers_and_says_what_it_missed():
    result = run(sys.executable, "-c", LATE)
    assert result.stdout == "{'sparsel::select_edges'}\n[0, 1, 2]\n"
    assert "<string>:10: UserWarning: PyG was imported without torch_sparse" in result.stderr


def test_late_install_warns(original):
    code = "import torch_sparse, sparsel; sparsel.install()"
    stderr = run(sys.executable, "-c", code, env=original).stderr
    assert stderr.startswith("<string>:1: UserWarning: torch_sparse is already imported")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ([SPARSEL], "required: command"),
        ([SPARSEL, "run", "--profile"], "name the program"),
        ([SPARSEL, "run", "--profil", "x.py"], "unrecognized arguments: --profil"),
        ([sys.executable, "-I", "-m", "sparsel", "run", "x.py"], "-I"),
    ],
)
def test_bad_usage_is_refused(command, message):
    code, _, stderr = outcome(*command)
    assert code == 2
    assert message in stderr
