"""Tables that their own backward pass updates."""

import uuid
from typing import Any

import torch
from torch import Tensor, nn

from ._features import bounds_check_mode_for_training, is_on_host, starts_of
from ._lacking import check_options, lacking
from ._trained import Trained
from .split_embedding_configs import EmbOptimType, SparseType
from .tbe.config import (
    BoundsCheckMode,
    ComputeDevice,
    EmbeddingLocation,
    PoolingMode,
    WeightDecayMode,
)

# Each optimizer's name in its operator, and those of its states in a checkpoint.
_OPTIMIZERS = {
    EmbOptimType.EXACT_SGD: ("sgd", []),
    EmbOptimType.EXACT_ADAGRAD: ("adagrad", ["sum"]),
    EmbOptimType.EXACT_ROWWISE_ADAGRAD: ("rowwise_adagrad", ["sum"]),
    EmbOptimType.ADAM: ("adam", ["exp_avg", "exp_avg_sq"]),
}
_IDLE = (
    # For caches and managed memory.
    "cache_algorithm",
    "cache_load_factor",
    "cache_sets",
    "cache_reserved_memory",
    "cache_precision",
    "enforce_hbm",
    "gather_uvm_cache_stats",
    "uvm_non_rowwise_momentum",
    "uvm_host_mapped",
    "prefetch_pipeline",
    "multipass_prefetch_config",
    # For optimizers and kernels that we lack.
    "momentum",
    "eta",
    "ar_alpha",
    "ema_beta",
    "min_shrinkage",
    "ensemble_mode",
    "emainplace_mode",
    "use_experimental_tbe",
    # For streaming and logging.
    "res_params",
    "embedding_shard_info",
)
_ONLY_AS = {
    "record_cache_metrics": None,
    "counter_based_regularization": None,
    "cowclip_regularization": None,
    "global_weight_decay": None,
    "optimizer_state_dtypes": None,
    "extra_optimizer_config": None,
    "stats_reporter_config": None,
    "tbe_input_multiplexer_config": None,
    "preallocated_host_buffers": None,
    "enable_raw_embedding_streaming": False,
    "is_qr_tbe": False,
}


class SplitTableBatchedEmbeddingBagsCodegen(Trained):
    weights_host: Tensor
    weights_dev: Tensor
    weights_uvm: Tensor
    weights_placements: Tensor
    momentum1_host: Tensor
    momentum1_dev: Tensor
    momentum1_offsets: Tensor
    momentum2_host: Tensor
    momentum2_dev: Tensor
    iter: Tensor
    _state_names: list[str]

    def __init__(
        self,
        embedding_specs: list[tuple[int, int, EmbeddingLocation, ComputeDevice]],
        feature_table_map: list[int] | None = None,
        *,
        weights_precision: SparseType = SparseType.FP32,
        output_dtype: SparseType = SparseType.FP32,
        optimizer: EmbOptimType = EmbOptimType.EXACT_SGD,
        stochastic_rounding: bool = True,
        gradient_clipping: bool = False,
        max_gradient: float = 1.0,
        max_norm: float = 0.0,
        learning_rate: float = 0.01,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        weight_decay_mode: WeightDecayMode = WeightDecayMode.NONE,
        beta1: float = 0.9,
        beta2: float = 0.999,
        pooling_mode: PoolingMode = PoolingMode.SUM,
        device: str | int | torch.device | None = None,
        bounds_check_mode: BoundsCheckMode = BoundsCheckMode.WARNING,
        table_names: list[str] | None = None,
        embedding_table_index_type: torch.dtype = torch.int64,
        embedding_table_offset_type: torch.dtype = torch.int64,
        **options: Any,
    ) -> None:
        check_options(options, _IDLE, _ONLY_AS)
        if optimizer not in _OPTIMIZERS:
            raise lacking(f"optimizer={optimizer}")
        if weight_decay_mode > WeightDecayMode.DECOUPLE:
            raise lacking(f"weight_decay_mode={WeightDecayMode(weight_decay_mode).name}")
        if device is None:
            is_cuda = any(spec[3] == ComputeDevice.CUDA for spec in embedding_specs)
            device = "cuda" if is_cuda else "cpu"
        device, shapes = torch.device(device), [spec[:2] for spec in embedding_specs]
        super().__init__(
            shapes, feature_table_map, pooling_mode, device, weights_precision, output_dtype
        )
        self._is_on_host = is_on_host([spec[2] for spec in embedding_specs], device)
        self._prepare_bounds_check(bounds_check_mode_for_training(bounds_check_mode))
        self.embedding_specs, self.table_names = embedding_specs, table_names
        self.embedding_table_index_type = embedding_table_index_type
        self.embedding_table_offset_type = embedding_table_offset_type
        self.uuid = str(uuid.uuid4())  # TorchRec's trackers tell modules apart by it.
        self.prefetch_pipeline = bool(options.get("prefetch_pipeline"))

        self.optimizer, self.weight_decay_mode = optimizer, weight_decay_mode
        self._method, self._state_names = _OPTIMIZERS[optimizer]
        self._decay_mode = int(weight_decay_mode)
        self.stochastic_rounding, self.gradient_clipping = stochastic_rounding, gradient_clipping
        self.max_gradient, self.max_norm = float(max_gradient), float(max_norm)
        self.eps, self.weight_decay = float(eps), float(weight_decay)
        self.beta1, self.beta2 = float(beta1), float(beta2)
        self.learning_rate_tensor = torch.tensor(learning_rate, dtype=torch.float32, device="cpu")
        self.register_buffer("iter", self._tensor([0]), persistent=self._method == "adam")
        self.placeholder_autograd_tensor = nn.Parameter(torch.zeros(0, device=device))

        starts, is_rowwise = [*self.weights_physical_offsets, self._size], "row" in self._method
        states = len(self._state_names)
        self._allocate("weights", starts, weights_precision.as_dtype(), True)
        first_starts = starts_of(self.rows) if is_rowwise else starts
        self._allocate("momentum1", first_starts, torch.float32, states >= 1)
        self._allocate("momentum2", starts, torch.float32, states == 2)

    def _allocate(self, name: str, starts: list[int], dtype: torch.dtype, is_used: bool) -> None:
        """FBGEMM has a tensor for each kind of memory, and TorchRec picks one by its name."""
        held = ("host" if self._is_on_host else "dev") if is_used else None
        for place in ("dev", "host", "uvm"):
            size = starts[-1] if place == held else 0
            numbers = torch.zeros(size, dtype=dtype, device=self.current_device)
            if place == held == "host":
                self.register_parameter(f"{name}_host", nn.Parameter(numbers))
            else:
                self.register_buffer(f"{name}_{place}", numbers, persistent=is_used)
        locations = self._by_feature([spec[2] for spec in self.embedding_specs], torch.int32)
        self.register_buffer(f"{name}_placements", locations, persistent=is_used)
        self.register_buffer(f"{name}_offsets", self._by_feature(starts), persistent=is_used)

    def _weights(self) -> Tensor:
        return self.weights_host if self._is_on_host else self.weights_dev

    def _momentum1(self) -> Tensor:
        return self.momentum1_host if self._is_on_host else self.momentum1_dev

    def _momentum2(self) -> Tensor:
        return self.momentum2_host if self._is_on_host else self.momentum2_dev

    def forward(
        self,
        indices: Tensor,
        offsets: Tensor,
        per_sample_weights: Tensor | None = None,
        feature_requires_grad: Tensor | None = None,
        batch_size_per_feature_per_rank: list[list[int]] | None = None,
        total_unique_indices: int | None = None,
        hash_zch_identities: Tensor | None = None,
        hash_zch_runtime_meta: Tensor | None = None,
        vbe_output: Tensor | None = None,
        vbe_output_offsets: Tensor | None = None,
    ) -> Tensor:
        """The three arguments before `vbe_output` serve only options that we have refused."""
        if vbe_output is not None or vbe_output_offsets is not None:
            raise NotImplementedError("sparsel's fbgemm_gpu does not implement a given vbe_output")
        batches = self._batches(batch_size_per_feature_per_rank)
        offsets = offsets.to(indices.dtype)
        self._check_bounds(indices, offsets, batches.first_bags, batches.most_bags)
        self.iter.add_(1)
        step = int(self.iter.item()) if self._method == "adam" else 0

        places, rate = self.weights_placements, self.learning_rate_tensor
        variable = [
            batches.first_bags,
            batches.out_starts,
            batches.rank_bags,
            None,
            None,
            None,
            None,
        ]
        common = (
            self.placeholder_autograd_tensor,
            [self._weights(), places, self.weights_offsets],
            self.D_offsets,
            self.total_D,
            self.max_D,
            self.hash_size_cumsum,
            self.total_hash_size_bits,
            indices,
            offsets,
            int(self.pooling_mode),
            per_sample_weights,
            feature_requires_grad,
            self.output_dtype,
            variable,
            [step, 26, (1 << 26) - 1],  # The last two are FBGEMM's defaults, for its CUDA kernels.
            [0.0, self.max_gradient],
            [False, False, True, False, self.gradient_clipping, self.stochastic_rounding, True],
        )
        sizes = batches.most_bags, batches.most_rank_bags, batches.out_size
        if self._method == "sgd":
            return torch.ops.fbgemm.split_embedding_codegen_lookup_sgd_function_pt2(
                *common, rate, *sizes
            )
        first = [self._momentum1(), places, self.momentum1_offsets]
        if self._method == "adagrad":
            return torch.ops.fbgemm.split_embedding_codegen_lookup_adagrad_function_pt2(
                *common, first, rate, [self.eps], *sizes
            )
        if self._method == "rowwise_adagrad":
            floats = [self.eps, self.weight_decay, self.max_norm]
            return torch.ops.fbgemm.split_embedding_codegen_lookup_rowwise_adagrad_function_pt2(
                *common, first, rate, [self._decay_mode], floats, *sizes
            )
        second = [self._momentum2(), places, self.weights_offsets]
        no_counters: list[Tensor | None] = [None, None, None, None, None]
        floats = [self.eps, self.beta1, self.beta2, self.weight_decay]
        return torch.ops.fbgemm.split_embedding_codegen_lookup_adam_function_pt2(
            *common, first, second, rate, no_counters, floats, [False], *sizes
        )

    @torch.jit.export
    def split_embedding_weights(self) -> list[Tensor]:
        return self._tables_in(self._weights())

    @torch.jit.export
    def split_optimizer_states(self) -> list[list[Tensor]]:
        """For each table its states. SGD has no list at all."""
        if self._method == "sgd":
            return torch.jit.annotate(list[list[Tensor]], [])
        if self._method == "rowwise_adagrad":
            return [[sums] for sums in self._momentum1().detach().split(self.rows)]
        firsts = self._tables_in(self._momentum1())
        if self._method == "adagrad":
            return [[sums] for sums in firsts]
        return [[a, b] for a, b in zip(firsts, self._tables_in(self._momentum2()))]

    @torch.jit.export
    def get_optimizer_state(self) -> list[dict[str, Tensor]]:
        return [
            {name: states[at] for at, name in enumerate(self._state_names)}
            for states in self.split_optimizer_states()
        ]

    def get_learning_rate(self) -> float:
        return self.learning_rate_tensor.item()

    @torch.jit.export
    def set_learning_rate(self, lr: float) -> None:
        self.learning_rate_tensor.fill_(lr)

    def set_optimizer_step(self, step: int) -> None:
        self.iter.fill_(step)

    def update_hyper_parameters(self, params_dict: dict[str, float]) -> None:
        for name in params_dict.keys() - {"lr", "eps", "beta1", "beta2", "weight_decay"}:
            raise lacking(f"the hyperparameter {name}")
        for name, value in params_dict.items():
            if name == "lr":
                self.set_learning_rate(value)
            else:
                setattr(self, name, float(value))

    def reset_embedding_weight_momentum(
        self,
        pruned_indices: Tensor,
        pruned_indices_offsets: Tensor,
        logical_table_ids: Tensor,
        buffer_ids: Tensor,
    ) -> None:
        """As in FBGEMM, only row-wise Adagrad resets anything."""
        if self._method != "rowwise_adagrad":
            return
        # TorchRec's managed collision counts tables, and the operator features.
        features = [self.feature_table_map.index(table) for table in logical_table_ids.tolist()]
        nothing, places = self.weights_uvm, self.weights_placements
        torch.ops.fbgemm.reset_weight_momentum(
            *(self._weights(), nothing, nothing, places, self.weights_offsets),
            *(self._momentum1(), nothing, places, self.momentum1_offsets),
            *(self.D_offsets, pruned_indices, pruned_indices_offsets, self._tensor(features)),
            *(buffer_ids, nothing, nothing, 0),
        )

    # These three act on a cache, and no table of ours has one.
    def prefetch(self, indices: Tensor, offsets: Tensor, *args: Any, **options: Any) -> None:
        pass

    @torch.jit.export
    def flush(self) -> None:
        pass

    def reset_cache_states(self) -> None:
        pass
