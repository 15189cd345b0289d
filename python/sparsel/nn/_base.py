"""What the trained and the quantized tables have in common: layout, inputs and the saved format."""

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.tables.arguments import FORMAT_OF_DTYPE, MEAN, NONE, SUM, Bags, Tables

from . import _inputs
from ._inputs import Batch, OptionalBatch
from ._means import weights_for_mean

Size = tuple[int, int]
TorchTable = torch.nn.EmbeddingBag | torch.nn.Embedding

_FORMAT_VERSION = 1
_POOLING = {"sum": SUM, "mean": MEAN, "none": NONE}


class TableModule(torch.nn.Module):
    """Holds all tables in the one tensor `weight`."""

    weight: Tensor
    version = _FORMAT_VERSION  # Distributed checkpoints want an attribute for each saved entry.

    def __init__(
        self, sizes: Iterable[Size], mode: str, feature_tables: Sequence[int] | None
    ) -> None:
        super().__init__()
        self.sizes = tuple(_checked_size(at, size) for at, size in enumerate(sizes))
        tables = range(len(self.sizes))
        self.feature_tables = tuple(tables if feature_tables is None else feature_tables)
        self.mode = mode
        if not self.feature_tables:
            raise ValueError("there must be at least one table, and one feature that reads it")
        for at, table in enumerate(self.feature_tables):
            if table not in tables:
                raise ValueError(
                    f"feature_tables[{at}] is {table}, but there are {len(tables)} tables"
                )
        if mode not in _POOLING:
            raise ValueError(f"mode must be 'sum', 'mean' or 'none', but is {mode!r}")
        if mode == "none" and len(set(self._widths())) > 1:
            raise ValueError(
                f"mode 'none' needs tables of one width, but they have {self._widths()}"
            )

    @property
    def output_width(self) -> int:
        return self._widths()[0] if self.mode == "none" else sum(self._widths())

    def extra_repr(self) -> str:
        shared = self.feature_tables != tuple(range(len(self.sizes)))
        sharing = f", feature_tables={list(self.feature_tables)}" if shared else ""
        return f"{list(self.sizes)}, mode={self.mode!r}{sharing}"

    def _table_lengths(self) -> list[int]:
        """How many elements of `weight` each table takes."""
        raise NotImplementedError

    def _description(self) -> dict[str, Tensor]:
        """The saved entries that a module must agree with to load the rest."""
        return {
            "version": torch.tensor(_FORMAT_VERSION, device="cpu"),
            "sizes": torch.tensor(self.sizes, device="cpu"),
        }

    def _widths(self) -> list[int]:
        return [self.sizes[table][1] for table in self.feature_tables]

    def _stored(self, table: int) -> Tensor:
        if table not in range(-len(self.sizes), len(self.sizes)):
            raise IndexError(f"there is no table {table} among {len(self.sizes)}")
        lengths = self._table_lengths()
        stored = self.weight.detach().narrow(0, sum(lengths[:table]), lengths[table])
        return stored.view(self.sizes[table][0], -1)

    def _place_metadata(self) -> None:
        """Not buffers, which `to_empty` would leave undefined and DDP would broadcast."""
        starts = [0, *accumulate(self._table_lengths())]
        row_starts = [0, *accumulate(rows for rows, _ in self.sizes)]
        # A table that no feature reads must not count as more rows of the one before it.
        read = set(self.feature_tables)
        first_rows = [
            0,
            *accumulate(rows * (at in read) for at, (rows, _) in enumerate(self.sizes)),
        ]
        self._starts, self._columns, self._first_rows, self._row_starts = (
            torch.tensor(values, device=self.weight.device)
            for values in (
                [starts[table] for table in self.feature_tables],
                [0, *accumulate(self._widths())],
                [first_rows[table] for table in (*self.feature_tables, -1)],
                [row_starts[table] for table in self.feature_tables],
            )
        )

    def _arguments(
        self, ids: Batch, offsets: OptionalBatch, weights: OptionalBatch
    ) -> tuple[Tables, Bags, int]:
        ids, offsets, weights = _inputs.packed(len(self.feature_tables), ids, offsets, weights)
        weights = None if weights is None else weights.float()
        if self.mode == "mean":
            weights = weights_for_mean(ids, offsets, weights)
        return self._tables(), Bags(ids, offsets, self._pooling(), weights, []), self.output_width

    def _tables(self) -> Tables:
        weights = self.weight.detach() if "weight" in self._parameters else self.weight
        return Tables(weights, self._starts, self._columns, self._first_rows)

    def _pooling(self) -> int:
        return _POOLING[self.mode]

    def _tensors(self) -> dict[str, Tensor]:
        return {"weight": self.weight} | dict(self.named_buffers(recurse=False))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        super()._apply(fn, recurse)
        self._place_metadata()
        return self

    def __getstate__(self) -> dict[str, Any]:
        derived = ("_starts", "_columns", "_first_rows", "_row_starts", "_formats")
        return {key: value for key, value in super().__getstate__().items() if key not in derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._place_metadata()

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, value in (self._description() | self._saved_tensors()).items():
            destination[prefix + name] = value if keep_vars else value.detach()

    def _saved_tensors(self) -> dict[str, Tensor]:
        return self._tensors()

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Loads everything or nothing: tables with another's optimizer state are of no use."""
        given = {
            key.removeprefix(prefix): value
            for key, value in state_dict.items()
            if key.startswith(prefix)
        }
        names = self._description() | self._saved_tensors()
        if given.keys().isdisjoint(names):
            missing_keys += [prefix + name for name in names]
            unexpected_keys += [prefix + name for name in given]
        elif fault := self._fault_of(given):
            error_msgs.append(f"{prefix.removesuffix('.') or 'the tables'}: {fault}")
        else:
            self._restore(given, local_metadata.get("assign_to_params_buffers", False))

    def _restore(self, given: dict[str, Tensor], assign: bool) -> None:
        for name, own in self._tensors().items():
            value = given[name].detach()
            if not assign:
                own.detach().copy_(value)
            elif name in self._parameters:
                setattr(self, name, torch.nn.Parameter(value.contiguous(), own.requires_grad))
            else:
                setattr(
                    self,
                    name,
                    value.to(value.dtype if name == "weight" else own.dtype).contiguous(),
                )
        self._place_metadata()

    def _fault_of(self, given: dict[str, Any]) -> str | None:
        description, tensors = self._description(), self._saved_tensors()
        for name, value in given.items():
            if not isinstance(value, Tensor):
                return f"the saved {name} is a {type(value).__name__}, not a tensor"
            if value.is_meta and not self.weight.is_meta:
                return f"the saved {name} is on the meta device, and so has no values"
        if "version" in given and given["version"].tolist() != _FORMAT_VERSION:
            return (
                f"saved in format {given['version'].tolist()}, but this sparsel reads format "
                f"{_FORMAT_VERSION}; upgrade sparsel"
            )
        if given.keys() != (wanted := description | tensors).keys():
            return (
                f"the saved entries are {sorted(given)}, but this module has {sorted(wanted)}; "
                "build it with the class and the optimizer that were saved"
            )
        for name, value in description.items():
            if (theirs := given[name].tolist()) != (ours := value.tolist()):
                return f"the saved {name} are {theirs}, but this module has {ours}"
        for name, value in tensors.items():
            saved = given[name]
            castable = value.is_floating_point() and saved.is_floating_point()
            if name == "weight" and saved.dtype == torch.float64:
                return "the saved weight is float64, which these tables cannot be"
            if saved.shape != value.shape or not (castable or saved.dtype == value.dtype):
                return (
                    f"the saved {name} is {saved.dtype} of shape {list(saved.shape)}, "
                    f"but must be {value.dtype} of shape {list(value.shape)}"
                )
        return None


def read_modules(modules: Iterable[TorchTable]) -> tuple[list[Tensor], str, list[int]]:
    """The distinct weights, the mode, and which of the weights each module has."""
    weights: dict[Tensor, int] = {}
    modes, feature_tables = set(), []
    for at, module in enumerate(modules):
        if not isinstance(module, TorchTable):
            raise TypeError(
                f"module {at} is a {type(module).__name__}, not an EmbeddingBag or Embedding"
            )
        for option in ("padding_idx", "max_norm", "scale_grad_by_freq", "include_last_offset"):
            value = getattr(module, option, None)
            if value is not None and value is not False:
                raise ValueError(f"module {at} has {option}={value}, which these tables lack")
        modes.add(getattr(module, "mode", "none"))
        feature_tables.append(weights.setdefault(module.weight, len(weights)))
    if len(modes) != 1:
        raise ValueError(
            f"there must be modules, all of one mode, but the modes are {sorted(modes)}"
        )
    return list(weights), modes.pop(), feature_tables


def check_dtype(what: str, dtype: torch.dtype) -> None:
    if dtype not in FORMAT_OF_DTYPE:
        raise ValueError(f"{what} must be float32, float16 or bfloat16, not {dtype}")


def sizes_of(weights: Iterable[Tensor]) -> list[Size]:
    return [(weight.size(0), weight.size(1)) for weight in weights]


def _checked_size(at: int, size: Size) -> Size:
    if not isinstance(size, Sequence) or len(size) != 2 or min(size) < 1:
        raise ValueError(f"sizes[{at}] must be (rows, width), both positive, but is {size}")
    return operator.index(size[0]), operator.index(size[1])
