"""Calls that we leave to FBGEMM are checked for what would end the process there."""

import random

import pytest
import torch

from sparsel.fbgemm._serving import originals
from tests.torch.fbgemm.calls import Draw, assert_equal
from tests.torch.fbgemm.table_calls import ALL_CALLS, DENSE, FUSED, QUANTIZE, QUANTIZED, parameters

pytest.importorskip("fbgemm_gpu")
quantize = getattr(torch.ops.fbgemm, QUANTIZE)


@pytest.mark.parametrize("bit_rate", [0, 9, 16, -1, -9, 2**32 + 4])
def test_a_bit_rate_that_fits_no_byte(bit_rate):
    with pytest.raises(
        RuntimeError, match=f"{QUANTIZE}: bit_rate must be 1 to 8, but is {bit_rate}"
    ):
        quantize(torch.ones(2, 16), bit_rate)


def test_no_operator_with_a_bit_rate_divides_by_zero():
    schemas = [each for each in torch._C._jit_get_all_schemas() if "int bit_rate" in str(each)]
    schemas = [each for each in schemas if each.name.startswith("fbgemm::")]
    assert len(schemas) >= 8
    for schema in schemas:
        operator = getattr(torch.ops.fbgemm, schema.name.removeprefix("fbgemm::"))
        rows = torch.ones(2, 16, dtype=torch.uint8 if "::Fused" in schema.name else torch.float32)
        others = {"output_dtype": 0, "rowwise_min_max": torch.ones(2, 2)}
        rest = [others[each.name] for each in schema.arguments[2:3]]
        for bit_rate in (0, 16):
            with pytest.raises(RuntimeError, match="bit_rate must be 1 to 8"):
                operator(rows, bit_rate, *rest)


@pytest.mark.parametrize("bit_rate", [1, 3, 5, 7])
def test_other_bit_rates_are_the_originals_also_for_views(bit_rate):
    for rows in (torch.randn(16, 4).T, torch.randn(16).expand(1000, 16)):
        with originals():
            expected = quantize(rows.contiguous(), bit_rate)
        assert_equal(quantize(rows, bit_rate), expected)


@pytest.mark.parametrize("name", [DENSE, FUSED.format("sgd"), QUANTIZED])
@pytest.mark.parametrize(
    ("parameter", "spoil", "message"),
    [
        ("offsets", lambda offsets: offsets + 2**30, "past the end"),
        ("offsets", lambda offsets: offsets - 2**30, r"offsets\[0\] must be >= 0"),
        ("D_offsets", lambda columns: columns * 2**20, r"D_offsets\[\d\] is \d+, past the end"),
        ("total_D", lambda _: 0, "past the end at 0"),
        ("indice_weights", lambda _: torch.ones(1), "there are 1 indice_weights, but the bags end"),
    ],
)
def test_a_lookup_with_quantized_output(name, parameter, spoil, message):
    arguments = dict(zip(parameters(name), ALL_CALLS[name](Draw(random.Random(0))), strict=False))
    arguments |= {"output_dtype": 2, parameter: spoil(arguments[parameter])}
    with pytest.raises(RuntimeError, match=f"lookup: .*{message}"):
        getattr(torch.ops.fbgemm, name)(**arguments)


def test_tables_that_are_too_short():
    weights, *rest = ALL_CALLS[DENSE](Draw(random.Random(0)))
    with pytest.raises(RuntimeError, match=r"feature 0 takes .* from 0 on, but weights has 2"):
        getattr(torch.ops.fbgemm, DENSE)(weights[:2], *rest, output_dtype=2)


@pytest.mark.parametrize("pooling", [0, 2])
def test_output_of_four_bits_from_other_rows(pooling):
    *arguments, _, _, _ = ALL_CALLS[QUANTIZED](Draw(random.Random(0)))
    with pytest.raises(RuntimeError, match="output_dtype int4 needs int4 tables and no pooling"):
        getattr(torch.ops.fbgemm, QUANTIZED)(*arguments, pooling, None, output_dtype=3)


def test_a_row_alignment_of_zero():
    *arguments, _ = ALL_CALLS[QUANTIZED](Draw(random.Random(0)))
    with pytest.raises(RuntimeError, match="row_alignment must be from 1 on, but is 0"):
        getattr(torch.ops.fbgemm, QUANTIZED)(*arguments, output_dtype=2, row_alignment=0)


def test_blocks_of_a_dtype_that_we_lack():
    lists = [torch.tensor([0, 1, 3]), torch.tensor([2**40, 0])] * 2
    with pytest.raises(RuntimeError, match=rf"permute_list\[0\] is {2**40}, outside"):
        torch.ops.fbgemm.permute_pooled_embs(torch.ones(1, 3, dtype=torch.complex64), *lists)
