"""Chooses the graph passes of the SPARSEL device."""

import ctypes
import warnings
from collections.abc import Iterable

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from sparsel_tensorflow import _device
from sparsel_tensorflow._plugin import library, renew_kernels

_HALF_TYPES = {"float16": tf.float16, "bfloat16": tf.bfloat16}

library.sparsel_tensorflow_set_device_passes.restype = ctypes.c_bool


def set_device_passes(
    *,
    fusion: bool = True,
    layout: bool = False,
    mixed_precision: str | tf.DType | None = None,
    allow: Iterable[str] = (),
    deny: Iterable[str] = (),
) -> None:
    """Chooses how graphs are rewritten for the device, before or after `enable_device()`.

    Each call replaces all of the settings. A `tf.function` that has already run is optimized again
    on its next call, without being traced again. One whose kernels hold state, such as the place
    in a seeded random sequence, keeps its passes, and a warning names it.

    Args:
        fusion: fuse products with their bias and activation, layer normalizations, interactions,
            and the lookups and updates of tables.
        layout: run batch normalizations and biases of images with the channels first.
        mixed_precision: "float16" or "bfloat16", in which matrix products then run.
        allow: further operators to run in that dtype, such as "Softmax".
        deny: operators to keep in float32, such as "BatchMatMulV2".
    """
    for name, flag in (("fusion", fusion), ("layout", layout)):
        if not isinstance(flag, bool):
            raise TypeError(f"{name} must be True or False, but is {flag!r}")
    half_type = _half_type(mixed_precision)
    allowed, denied = _operators("allow", allow), _operators("deny", deny)
    if both := allowed & denied:
        raise ValueError(f"{sorted(both)} cannot be both allowed and denied")
    for name in sorted(allowed):
        _check_convertible(name)
    lists = (",".join(names).encode() for names in (allowed, denied))
    has_changed = library.sparsel_tensorflow_set_device_passes(fusion, layout, half_type, *lists)
    if has_changed and _device.is_enabled() and (kept := renew_kernels()):
        warnings.warn(
            f"{', '.join(kept)} will keep the earlier passes, as optimizing a function again would "
            "restart its seeded random operators or lose other state of its kernels: call "
            "set_device_passes before it first runs, or make the tf.function anew",
            stacklevel=2,
        )


def _half_type(given: object) -> int:
    """TensorFlow's number for it, which is 0 for none."""
    if given is None:
        return 0
    name = given.name if isinstance(given, tf.DType) else given
    if not isinstance(name, str) or name not in _HALF_TYPES:
        raise ValueError(
            f"mixed_precision must be None or one of {list(_HALF_TYPES)}, but is {given!r}"
        )
    return int(_HALF_TYPES[name].as_datatype_enum)


def _operators(argument: str, names: Iterable[str]) -> set[str]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise TypeError(f"{argument} must be a list of operators' names, but is {names!r}")
    listed = list(names)
    for name in listed:
        if not isinstance(name, str) or op_def_registry.get(name) is None:
            raise ValueError(
                f"{argument} holds {name!r}, which is not the name of an operator in tf.raw_ops"
            )
    return set(listed)


def _check_convertible(name: str) -> None:
    definition = op_def_registry.get(name)
    if definition.is_stateful:
        raise ValueError(f"allow holds {name!r}, but variables and other state stay in float32")
    if not any(attr.name == "T" and attr.type == "type" for attr in definition.attr):
        raise ValueError(f"allow holds {name!r}, which has no dtype attribute T to change")
