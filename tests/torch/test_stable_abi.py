import subprocess
from pathlib import Path

import torch

ROOT = Path(__file__).parents[2]


def test_our_declarations_agree_with_torchs():
    """C functions cannot be overloaded, so a declaration that differs is a compile error."""
    source = """
        #include <torch/csrc/stable/c/shim.h>
        #include "stable_abi.h"
        static_assert(sparsel::pytorch::kAbiVersion == TORCH_VERSION_2_10_0);
    """
    includes = [Path(torch.__file__).parent / "include", ROOT / "frontends" / "torch"]
    command = ["c++", "-std=c++20", "-DUSE_CUDA", "-fsyntax-only", "-xc++", "-"]
    command += [f"-I{path}" for path in includes]
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr
