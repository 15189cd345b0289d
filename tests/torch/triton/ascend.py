"""Takes a kernel as far through Ascend's tools as they go without CANN and a chip."""

import importlib.util
import os
import subprocess
from pathlib import Path

from triton._C.libtriton import ir
from triton.backends.ascend.compiler import AscendBackend
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

CHIPS = {"A2": "Ascend910B4", "A3": "Ascend910_9382", "A5": "Ascend910_9589"}


def lowered(kernel, types, constants, generation="A2"):
    """The text of its linalg form."""
    backend = AscendBackend(GPUTarget("npu", CHIPS[generation], 0))
    is_a5 = generation == "A5"
    options = backend.parse_options({"compile_on_910_95": is_a5, "enable_select_analysis": is_a5})
    context, stages, metadata = ir.context(), {}, dict(options.__dict__)
    ir.load_dialects(context)
    builders = backend.get_codegen_implementation(), backend.get_module_map()
    module = ASTSource(kernel, types, constants).make_ir(options, *builders, context)
    backend.add_stages(stages, options)
    return stages["ttadapter"](stages["ttir"](module, metadata), metadata)


def planned(text, generation, folder):
    """The compiler's plan. It fails if a core's buffer overflows."""
    # The last stage is CANN's. With scripts in its place, success means that all others passed.
    for name in ("hivmc", "hivmc-a5"):
        (folder / name).write_text("#!/bin/sh\necho hivmc 0.2.0\n")
        (folder / name).chmod(0o755)
    (folder / "kernel.mlir").write_text(text)
    tools = Path(importlib.util.find_spec("ascendnpuir").origin).parent / "bin"
    command = [
        *(tools / "bishengir-compile", "kernel.mlir", f"--target={CHIPS[generation]}"),
        *("--enable-hfusion-compile=true", "--enable-triton-kernel-compile=true"),
        "--disable-ffts" if generation == "A5" else "--enable-auto-multi-buffer=true",
        *(["--enable-auto-multi-buffer=false"] if generation == "A5" else []),
        *("--save-temps=temps", "-o", "kernel"),
    ]
    env = os.environ | {"PATH": f"{folder}:{tools}:{os.environ['PATH']}"}
    result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[:2000]
    plan = folder / "temps" / "module.hivm.opt.mlir"
    return plan.read_text() if plan.exists() else ""
