"""The devices that torch can reach, for `sparsel info`."""

import platform
import re
from pathlib import Path

import torch

from sparsel._ops import routes
from sparsel._ops.backends import explain

# By the names that torch_npu gives. A bare "Ascend910B" is older than A2.
_ASCEND_GENERATIONS = {r"Ascend910B\d": "A2", r"Ascend910_93": "A3", r"Ascend950": "A5"}


def devices() -> list[dict[str, str]]:
    chips = {"cpu": _cpu_chip()}
    if accelerator := torch.accelerator.current_accelerator(check_available=True):
        module = torch.get_device_module(accelerator)
        name_of = getattr(module, "get_device_name", lambda _: "unnamed")  # Vendors need not say.
        for index in range(module.device_count()):
            chips[f"{accelerator.type}:{index}"] = with_generation(name_of(index))
    return [{"device": device, "chip": chip, **_backend(device)} for device, chip in chips.items()]


def _backend(device: str) -> dict[str, str]:
    choice = explain(torch.device(device).type)
    advice = {"reason": choice.reason, "remedy": choice.remedy} if choice.remedy else {}
    return {"backend": choice.backend, **advice, **_triton(torch.device(device))}


def _triton(device: torch.device) -> dict[str, str]:
    if routes.usable_card(device) is None:
        return {}
    if families := routes.triton_families(device):
        return {"triton": f"on for {', '.join(sorted(families))}"}
    return {
        "triton": "off until `sparsel check` finds them right and faster, or SPARSEL_BACKEND=triton"
    }


def with_generation(chip: str) -> str:
    for pattern, generation in _ASCEND_GENERATIONS.items():
        if re.match(pattern, chip):
            return f"{chip} ({generation})"
    return chip


def _cpu_chip() -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()
