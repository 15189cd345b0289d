"""What `sparsel info` reports. A section that lacks something holds a reason and a remedy."""

import importlib.metadata
import os
import platform
import sys
from typing import Any

from sparsel import __version__, _takeover
from sparsel._takeover import tensorflow, torch_sparse_import

Section = dict[str, Any]

_INSTALL_TORCH = "pip install 'torch>=2.10'"
_INSTALL_DROP_IN = (
    "use `sparsel run`, or `pip install ./packaging/torch-sparse` in sparsel's source"
)


def collect() -> dict[str, Section]:
    # Before our library, which would load the system's libstdc++: conda's torch needs its own.
    torch = _torch()
    backends = _backends(torch)
    return {
        "sparsel": {"version": __version__, "path": os.path.dirname(__file__)},
        "python": {"version": platform.python_version(), "path": sys.executable},
        "instruction_set": _instruction_set(),
        "torch": torch,
        "backends": backends,
        "devices": _devices(backends),
        "torch_sparse": _torch_sparse(),
        "torch_geometric": _torch_geometric(),
        "tensorflow": tensorflow.describe(),
        "plugins": _plugins(),
        "takeovers": _takeovers(),
    }


def as_text(report: dict[str, Section]) -> str:
    lines = []
    for title, section in report.items():
        for key, value in section.items():
            for shown in _lines(value):
                lines.append(f"{title:<17}{key + ':':<11}{shown}")
                title = ""
    return "\n".join(lines)


def _lines(value: Any) -> list[str]:
    if not isinstance(value, list):
        return ["none" if value is None else str(value)]
    if all(isinstance(item, str) for item in value):
        return [", ".join(value)] if value else []
    lines = [_device_line(item) if "chip" in item else _plugin_line(item) for item in value]
    return [line if line.isprintable() else ascii(line) for line in lines]


def _device_line(device: Section) -> str:
    line = "{device}, {chip}, on the {backend} back end"
    return (f"{line}, as {{reason}}: {{remedy}}" if "remedy" in device else line).format(**device)


def _plugin_line(plugin: Section) -> str:
    if "reason" in plugin:
        return f"{plugin['path']}: {plugin['reason']}"
    protocols = ", ".join(map(str, plugin["protocols"]))
    return f"{plugin['name'] or 'unnamed'} (protocol {protocols}), {plugin['path']}"


def _instruction_set() -> Section:
    try:
        from sparsel import _native

        return {
            "selected": _native.instruction_set(),
            "supported": _native.supported_instruction_sets(),
        }
    except Exception as error:
        return {"selected": None, **_failure(error, "SPARSEL_ISA")}


def _torch() -> Section:
    try:
        import torch
    except Exception as error:
        return {"version": None, "reason": str(error), "remedy": _INSTALL_TORCH}
    accelerator = torch.accelerator.current_accelerator() if hasattr(torch, "accelerator") else None
    devices = ["cpu"]
    if accelerator is not None and torch.accelerator.is_available():
        devices.append(accelerator.type)
    return {"version": torch.__version__, "threads": torch.get_num_threads(), "devices": devices}


def _backends(torch: Section) -> Section:
    """The back end that serves each of torch's devices."""
    if "remedy" in torch:
        return {"cpu": None, "reason": "torch did not load", "remedy": torch["remedy"]}
    try:
        from sparsel._ops import backend_name

        return {device: backend_name(device) for device in torch["devices"]}
    except Exception as error:
        return {"cpu": None, **_failure(error, "SPARSEL_BACKEND", "SPARSEL_ISA")}


def _devices(backends: Section) -> Section:
    if "remedy" in backends:
        return {"found": [], "reason": "no back end loaded", "remedy": backends["remedy"]}
    try:
        from sparsel._devices import devices

        return {"found": devices()}
    except Exception as error:
        return {"found": [], "reason": str(error), "remedy": "check the device's driver"}


def _failure(error: Exception, *settings: str) -> Section:
    """Explain why the kernels did not load: a setting that the error names, torch, or the build."""
    reason = str(error)
    if blamed := [name for name in settings if name in reason]:
        remedy = f"correct or unset {blamed[0]}"
    elif isinstance(error, ImportError) and "torch 2.10" in reason.lower():
        remedy = _INSTALL_TORCH
    else:
        remedy = "reinstall sparsel, or run `make build` in a checkout"
    return {"reason": reason, "remedy": remedy}


def _torch_sparse() -> Section:
    path = torch_sparse_import.plain_import_path()
    if path is None:
        reason = "a plain `import torch_sparse` finds nothing"
        return {"provider": None, "reason": reason, "remedy": _INSTALL_DROP_IN}
    if torch_sparse_import.is_ours(path):
        return {"provider": "sparsel", "path": path}
    reason = "a plain `import torch_sparse` gets the original"
    return {"provider": "original", "path": path, "reason": reason, "remedy": _INSTALL_DROP_IN}


def _torch_geometric() -> Section:
    try:
        return {"version": importlib.metadata.version("torch-geometric")}
    except importlib.metadata.PackageNotFoundError:
        reason = "not installed; only PyG programs need it"
        return {"version": None, "reason": reason, "remedy": "pip install torch-geometric"}


def _plugins() -> Section:
    try:
        from sparsel import _native

        found = _native.plugins()
    except Exception as error:
        return {"loaded": [], "skipped": [], **_failure(error)}
    return {
        "loaded": [
            {key: plugin[key] for key in ("name", "protocols", "path")}
            for plugin in found
            if not plugin["skipped"]
        ],
        "skipped": [{"path": p["path"], "reason": p["skipped"]} for p in found if p["skipped"]],
    }


def _takeovers() -> Section:
    if _takeover.disabled():
        reason = "SPARSEL_DISABLE is set"
        return {"enabled": False, "reason": reason, "remedy": "unset SPARSEL_DISABLE"}
    return {"enabled": True}
