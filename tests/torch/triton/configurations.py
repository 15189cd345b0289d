"""A kernel with the types of its arguments and its constants, as a line of JSON."""

import functools
import importlib
import itertools
import json
import operator

import torch

_TYPES = {
    torch.float32: "fp32",
    torch.float16: "fp16",
    torch.bfloat16: "bf16",
    torch.uint8: "u8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
}


def _type_of(argument):
    if isinstance(argument, torch.Tensor):
        assert argument.numel() > 0
        assert argument.is_contiguous()
        return f"*{_TYPES[argument.dtype]}"
    assert isinstance(argument, float) or -(2**31) <= argument < 2**31
    return "fp32" if isinstance(argument, float) else "i32"


def of_launch(kernel, args, constants):
    return json.dumps([kernel.fn.__module__, kernel.fn.__name__, [*map(_type_of, args)], constants])


def parsed(line):
    """(kernel, the type of each argument by its name, constants)."""
    module, name, types, constants = json.loads(line)
    kernel = getattr(importlib.import_module(module), name)
    return kernel, dict(zip(kernel.arg_names, types, strict=False)), constants


_FLOATS, _INDICES = ("*fp32", "*fp16", "*bf16"), ("*i32", "*i64")
_BITS = ("*i16", "*i32", "*i64")

# Each entry names arguments that have one type, and what else that may be.
_VARIED_TYPES = {
    "gather_reduce": {"col order": _INDICES, "value mat out": _FLOATS},
    "gather_dot": {"col": _INDICES, "left right out": _FLOATS},
    "sum_where_won": {"order": _INDICES},
    "find_starts": {"ids": _INDICES},
    "join_keys": {"keys": _INDICES},
    "pool": {"ids": _INDICES, "weights": _FLOATS, "out": _FLOATS},
    "dot_rows": {"ids": _INDICES, "weights": _FLOATS},
    "write_keys": {"ids": _INDICES, "weights": _FLOATS, "keys": _INDICES},
    "apply_to_rows": {"weights": _FLOATS, "keys": _INDICES},
    "pick_runs": {"lengths moved": _INDICES},
    "copy_runs": {"source target": _BITS},
    "copy_blocks": {"source target": _BITS},
    "copy_bags": {"jagged padded": _BITS},
    "check_offsets": {"offsets": _INDICES},
    "check_ids": {"offsets": _INDICES, "ids": _INDICES},
}
_HAVE_TWO_TILES = "gather_reduce gather_dot dot_where_won sum_where_won pool dot_rows apply_to_rows"


def variations(line):
    """The configuration, and those that other dtypes and widths would give."""
    module, name, _, constants = json.loads(line)
    types = parsed(line)[1]
    axes = [
        [dict.fromkeys(names.split(), choice) for choice in choices]
        for names, choices in _VARIED_TYPES.get(name, {}).items()
        if types[names.split()[0]] in choices
    ]
    has_two = name in _HAVE_TWO_TILES.split() and not constants.get("IS_PACKED")
    for *changes, tile in itertools.product(
        *axes, [{"BLOCK": 64}, {"BLOCK": 512}] if has_two else [{}]
    ):
        varied = functools.reduce(operator.or_, changes, types)
        yield json.dumps([module, name, [*varied.values()], constants | tile])
