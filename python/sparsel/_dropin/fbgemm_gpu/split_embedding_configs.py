"""The names of the optimizers and of the number formats."""

import enum

import torch


class EmbOptimType(enum.Enum):
    SGD = "sgd"
    EXACT_SGD = "exact_sgd"
    LAMB = "lamb"
    ADAM = "adam"
    EXACT_ADAGRAD = "exact_adagrad"
    EXACT_ROWWISE_ADAGRAD = "exact_row_wise_adagrad"
    LARS_SGD = "lars_sgd"
    PARTIAL_ROWWISE_ADAM = "partial_row_wise_adam"
    PARTIAL_ROWWISE_LAMB = "partial_row_wise_lamb"
    ROWWISE_ADAGRAD = "row_wise_adagrad"
    ROWWISE_RMSPROP_AR = "row_wise_rmsprop_ar"
    SHAMPOO = "shampoo"
    SHAMPOO_V2 = "shampoo_v2"
    MADGRAD = "madgrad"
    EXACT_ROWWISE_WEIGHTED_ADAGRAD = "exact_row_wise_weighted_adagrad"
    ENSEMBLE_ROWWISE_ADAGRAD = "ensemble_row_wise_adagrad"
    EMAINPLACE_ROWWISE_ADAGRAD = "ema_in_place_row_wise_adagrad"
    NONE = "none"

    def __str__(self) -> str:
        return self.value


class SparseType(enum.Enum):
    FP32 = "fp32"
    FP16 = "fp16"
    FP8 = "fp8"
    NFP8 = "nfp8"
    INT8 = "int8"
    INT4 = "int4"
    INT2 = "int2"
    BF16 = "bf16"
    MX4 = "mx4"

    def __str__(self) -> str:
        return self.value

    def as_int(self) -> int:
        return list(_FORMATS).index(self)

    def as_dtype(self) -> torch.dtype:
        return _FORMATS[self][0]

    def bit_rate(self) -> int:
        return _FORMATS[self][1]

    def align_size(self) -> int:
        return 32 // self.bit_rate()

    def is_float(self) -> bool:
        return "f" in self.value

    @staticmethod
    def from_int(ty: int) -> "SparseType":
        if not 0 <= ty < len(_FORMATS):
            raise ValueError(f"no SparseType has the number {ty}")
        return list(_FORMATS)[ty]

    @staticmethod
    def from_dtype(dtype: torch.dtype, is_mx: bool = False) -> "SparseType":
        if dtype == torch.uint8 and is_mx:
            return SparseType.MX4
        for kind, (stored, _) in _FORMATS.items():
            if stored == (torch.uint8 if dtype == torch.int8 else dtype):
                return kind
        raise ValueError(f"no SparseType has the dtype {dtype}")


# Each one's dtype and bits, in the order of the numbers that the operators take.
_FORMATS = {
    SparseType.FP32: (torch.float32, 32),
    SparseType.FP16: (torch.float16, 16),
    SparseType.INT8: (torch.uint8, 8),
    SparseType.INT4: (torch.quint4x2, 4),
    SparseType.INT2: (torch.quint2x4, 2),
    SparseType.BF16: (torch.bfloat16, 16),
    SparseType.FP8: (torch.uint8, 8),
    SparseType.MX4: (torch.uint8, 4),
    SparseType.NFP8: (torch.float8_e4m3fn, 8),
}
