"""`sparsel run --distributed`: serves the process groups for which a program asks gloo."""

import functools
import inspect
from types import ModuleType
from typing import Any

from . import Unrecognised


def take_over(c10d: ModuleType) -> None:
    """Every group is made by one private function, however the program imported the public ones."""
    make_group = getattr(c10d, "_new_process_group_helper", None)
    if make_group is None or "backend" not in inspect.signature(make_group).parameters:
        raise Unrecognised
    signature = inspect.signature(make_group)

    @functools.wraps(make_group)
    def make_ours(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        asked = call.arguments["backend"]
        config = c10d.BackendConfig(asked)
        by_device = config.get_device_backend_map()
        is_gloo = set(by_device.values()) == {"gloo"} and "cpu" in by_device
        if not is_gloo or call.arguments.get("enable_reconfigure"):
            return make_group(*args, **kwargs)

        from sparsel.distributed import _group

        existing = set(c10d._world.pg_map)
        call.arguments["backend"] = c10d.Backend(",".join(f"{each}:sparsel" for each in by_device))
        group, store = make_group(*call.args, **call.kwargs)
        if store is not None and group not in existing:
            _group.stand_in_for_gloo(group)
            # torch and its libraries decide much by this name, such as where shards live.
            c10d._world.pg_map[group] = (asked, store)
            c10d._world.pg_backend_config[group] = str(config)
        return group, store

    c10d._new_process_group_helper = make_ours  # type: ignore[attr-defined]
