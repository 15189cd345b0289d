"""What `sparsel info` reports. A section that lacks something holds a reason and a remedy."""

import importlib.metadata
import os
import platform
import sys
from typing import Any

from sparsel import __version__
from sparsel._takeover import dropins, settings, tensorflow
from sparsel._takeover.table import TAKEOVERS, Takeover

Section = dict[str, Any]

_INSTALL_TORCH = "pip install 'torch>=2.10'"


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
        **{each.name: _drop_in(each) for each in TAKEOVERS if each.is_drop_in},
        "metis": _installed("pymetis", "partitions and PyG's ClusterData", '"sparsel[metis]"'),
        "torch_geometric": _installed("torch-geometric", "PyG programs", "torch-geometric"),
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
    lines = [_item_line(item) for item in value]
    return [line if line.isprintable() else ascii(line) for line in lines]


def _item_line(item: Section) -> str:
    if "reroutes" in item:
        return "{name} ({state}): {reroutes}".format(**item)
    return _device_line(item) if "chip" in item else _plugin_line(item)


def _device_line(device: Section) -> str:
    line = "{device}, {chip}, on the {backend} back end"
    line += ", as {reason}: {remedy}" if "remedy" in device else ""
    line += "; Triton's kernels are {triton}" if "triton" in device else ""
    return line.format(**device)


def _plugin_line(plugin: Section) -> str:
    if "reason" in plugin:
        return f"{plugin['path']}: {plugin['reason']}"
    protocols = ", ".join(map(str, plugin["protocols"]))
    line = f"{plugin['name'] or 'unnamed'} (protocol {protocols}), {plugin['path']}"
    return f"{line}; unusable here: {plugin['unusable']}" if plugin["unusable"] else line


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


def _failure(error: Exception, *variables: str) -> Section:
    """Explain why the kernels did not load: a setting that the error names, torch, or the build."""
    reason = str(error)
    if blamed := [name for name in variables if name in reason]:
        remedy = f"correct or unset {blamed[0]}"
    elif isinstance(error, ImportError) and "torch 2.10" in reason.lower():
        remedy = _INSTALL_TORCH
    else:
        remedy = "reinstall sparsel, or run `make build` in a checkout"
    return {"reason": reason, "remedy": remedy}


def _drop_in(takeover: Takeover) -> Section:
    package = takeover.name
    path = dropins.plain_import_path(package)
    folder = f"./packaging/{package.replace('_', '-')}"
    remedy = f"use `sparsel run`, or `pip install {folder}` in sparsel's source"
    if path is None:
        reason = f"a plain `import {package}` finds nothing"
        return {"provider": None, "reason": reason, "remedy": remedy}
    if dropins.is_ours(path):
        return {"provider": "sparsel", "path": path}
    if takeover.stands_by:
        return {"provider": "original", "path": path}
    reason = f"a plain `import {package}` gets the original"
    return {"provider": "original", "path": path, "reason": reason, "remedy": remedy}


def _installed(distribution: str, users: str, requirement: str) -> Section:
    try:
        return {"version": importlib.metadata.version(distribution)}
    except importlib.metadata.PackageNotFoundError:
        reason = f"not installed; only {users} need it"
        return {"version": None, "reason": reason, "remedy": f"pip install {requirement}"}


def _plugins() -> Section:
    try:
        from sparsel import _native

        found = _native.plugins()
    except Exception as error:
        return {"loaded": [], "skipped": [], **_failure(error)}
    return {
        "loaded": [
            {key: plugin[key] for key in ("name", "protocols", "path")}
            | {"unusable": _native.plugin_obstacle(plugin["protocols"][0])}
            for plugin in found
            if not plugin["skipped"]
        ],
        "skipped": [{"path": p["path"], "reason": p["skipped"]} for p in found if p["skipped"]],
    }


def _takeovers() -> Section:
    section = {"enabled": not settings.all_disabled(), "known": list(map(_takeover, TAKEOVERS))}
    if complaint := settings.complaint():
        return {**section, "reason": complaint, "remedy": "correct or unset SPARSEL_DISABLE"}
    if any(settings.disabled(takeover.name) for takeover in TAKEOVERS):
        return {**section, "reason": "SPARSEL_DISABLE is set", "remedy": "unset SPARSEL_DISABLE"}
    return section


def _takeover(takeover: Takeover) -> Section:
    """Its state is the one that `sparsel run` would start with. No library is looked at."""
    if settings.disabled(takeover.name):
        state = "off"
    else:
        state = "on" if settings.is_requested(takeover) else f"needs --{takeover.option}"
    return {
        "name": takeover.name,
        "state": state,
        "reroutes": takeover.reroutes,
        "imports": takeover.imports,
        "recognised_by": takeover.recognised_by,
    }
