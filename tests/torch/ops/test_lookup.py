import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sparsel._ops.tables import arguments, ops
from sparsel._ops.tables.arguments import FLOAT8, FLOAT32, FORMAT_OF_DTYPE, MEAN, NONE, SUM, Packing
from tests.torch.ops.cases import assert_same, misaligned, strided, tensor
from tests.torch.ops.tables import Batch, assert_near, batches, flat, random_tables, uniform

DTYPES = list(FORMAT_OF_DTYPE)
FORMATS = list(arguments.ELEMENT_BITS)
WIDTHS = [*range(1, 68), 128, 130, 513]


def packed_table(size, row_format, alignment=1, float8=(4, 7)):
    """Random rows as bytes, and the values that they stand for."""
    rows = size[0]
    bits = arguments.ELEMENT_BITS[row_format]
    if row_format in arguments.DTYPE_OF_FORMAT:
        (table,), (values,) = random_tables([size], arguments.DTYPE_OF_FORMAT[row_format])
        stored = table.view(torch.uint8).numpy()
    elif row_format == FLOAT8:
        stored = torch.randint(256, size, dtype=torch.uint8).numpy()
        exponent, fraction = np.divmod(stored.astype(int) % 128, 2 ** (7 - float8[0]))
        mantissa = fraction / 2 ** (7 - float8[0]) + (exponent > 0)
        values = np.where(stored < 128, 1, -1) * mantissa * 2.0 ** (exponent.clip(1) - float8[1])
    else:
        codes, header = torch.randint(2**bits, size).numpy(), torch.randn(rows, 2).half().numpy()
        values = codes * header[:, :1].astype(float) + header[:, 1:]
        digits = (codes[:, :, None] >> np.arange(bits) & 1).reshape(rows, -1)
        stored = np.hstack([header.view(np.uint8), np.packbits(digits, axis=1, bitorder="little")])
    padding = np.full((rows, -stored.shape[1] % alignment), 255, np.uint8)
    return torch.from_numpy(np.hstack([stored, padding])), values


def check_packed(batch, formats, alignment=1, float8=(4, 7)):
    made = [
        packed_table(s, f, alignment, float8) for s, f in zip(batch.sizes, formats, strict=True)
    ]
    stored, values = zip(*made, strict=True)
    by_feature = tensor([formats[table] for table in batch.feature_tables], torch.uint8)
    tables, packing = (
        batch.tables(stored)._replace(first_rows=None),
        Packing(by_feature, alignment, *float8),
    )
    out = ops.lookup_packed(tables, packing, batch.bags(), batch.shape[-1], FLOAT32)
    scale = max(np.abs(table).max() for table in values)
    assert_near(out / scale, batch.lookup(values) / scale, 1e-4)


@given(batches(), st.sampled_from(DTYPES), st.sampled_from(DTYPES))
def test_lookups_and_their_gradients(batch, dtype, result_dtype):
    stored, values = random_tables(batch.sizes, dtype)
    tables, bags, grad = batch.tables(stored), batch.bags(), tensor(torch.randn(batch.shape))
    out = ops.lookup(tables, bags, batch.shape[-1], FORMAT_OF_DTYPE[result_dtype])
    assert out.dtype == result_dtype
    assert_near(out, batch.lookup(values))
    assert_near(ops.lookup_weights_grad(tables, bags, grad), batch.weights_grad(values, grad))
    dense = [np.zeros(size) for size in batch.sizes]
    for (table, row), gradient in batch.row_grads(grad).items():
        dense[table][row] = gradient
    assert_near(ops.lookup_tables_grad(tables, bags, grad), flat(dense))


@settings(max_examples=60)
@given(batches(), st.data(), st.sampled_from([1, 3, 16]))
def test_packed_lookups_with_mixed_formats(batch, data, alignment):
    check_packed(batch, [data.draw(st.sampled_from(FORMATS)) for _ in batch.sizes], alignment)


@pytest.mark.parametrize("row_format", FORMATS)
def test_every_width(row_format):
    batch = uniform([(5, width) for width in WIDTHS], [2, 0, 19, 1], is_weighted=True)
    check_packed(batch, [row_format] * len(WIDTHS))


@pytest.mark.parametrize("row_format", FORMATS)
def test_aligned_rows_of_very_different_widths_in_long_bags(row_format):
    sizes = [(5, width) for width in [4] * 12 + [12, 64, 300]]
    batch = uniform(sizes, [3, 0, 600, 64], is_weighted=True, has_pruned=True, pooling=MEAN)
    check_packed(batch, [row_format] * len(sizes), alignment=16)


@pytest.mark.parametrize("float8", [(4, 7), (5, 15), (4, 15), (1, 0), (7, 63)])
def test_float8_formats(float8):
    (stored, values), batch = packed_table((1, 2000), FLOAT8, 1, float8), uniform([(1, 2000)], [1])
    packing = Packing(tensor([FLOAT8], torch.uint8), 1, *float8)
    out = ops.lookup_packed(batch.tables([stored]), packing, batch.bags(), 2000, FLOAT32)
    assert_same(out, torch.from_numpy(values).float())


@pytest.mark.parametrize("pooling", [SUM, MEAN, NONE])
@pytest.mark.parametrize("row_format", [FLOAT32, arguments.INT4])
def test_bags_around_and_beyond_a_block(pooling, row_format):
    lengths = [1023, 0, 1024, 1025, 3, 5000]
    batch = uniform([(40, 9), (7, 9)], lengths, pooling=pooling, has_pruned=True)
    check_packed(batch, [row_format] * 2)


@pytest.mark.parametrize("lengths", [[], [0, 0]], ids=["no bags", "empty bags"])
@pytest.mark.parametrize("pooling", [SUM, MEAN, NONE])
def test_an_empty_batch(lengths, pooling):
    batch = uniform([(3, 4), (2, 4)], lengths, pooling=pooling)
    tables = batch.tables(random_tables(batch.sizes)[0])
    out = ops.lookup(tables, batch.bags(), batch.shape[-1], FLOAT32)
    assert_same(out, torch.zeros(batch.shape))
    assert_same(ops.lookup_tables_grad(tables, batch.bags(), out), torch.zeros(20))


def test_a_table_without_rows_beside_others():
    batch = Batch([(0, 8), (3, 2), (0, 5)], [[[0]], [[2]], [[0]]])
    stored, values = random_tables(batch.sizes)
    assert_near(ops.lookup(batch.tables(stored), batch.bags(), 15, FLOAT32), batch.lookup(values))


def test_half_tables_are_summed_in_float32():
    batch = uniform([(1, 8)], [3000])
    tables = batch.tables([torch.ones(1, 8, dtype=torch.bfloat16)])
    assert_same(ops.lookup(tables, batch.bags(), 8, FLOAT32), torch.full((1, 8), 3000.0))


@pytest.mark.parametrize("rearranged", [strided, misaligned])
def test_awkward_memory(rearranged):
    batch = uniform([(6, 11), (4, 3)], [2, 3], is_weighted=True)
    stored, values = random_tables(batch.sizes)
    tables, bags = arguments.Tables(*map(rearranged, batch.tables(stored))), batch.bags()
    moved = {name: rearranged(getattr(bags, name)) for name in ("ids", "offsets", "sample_weights")}
    assert_near(ops.lookup(tables, bags._replace(**moved), 14, FLOAT32), batch.lookup(values))


@pytest.mark.parametrize("bits", [8, 4, 2])
@pytest.mark.parametrize("dtype", DTYPES)
def test_quantized_rows_come_back_within_half_a_step(bits, dtype):
    row_format = {8: arguments.INT8, 4: arguments.INT4, 2: arguments.INT2}[bits]
    for width in (1, 3, 8, 67, 513):
        rows = torch.randn(6, width).to(dtype)
        rows[0] = 1.5
        stored = ops.quantize_rows(tensor(rows), bits)
        assert_same(ops.quantize_rows(tensor(rows), bits, header_last=True), stored.roll(-4, 1))
        batch = uniform([(6, width)], [6], pooling=NONE)
        bags = batch.bags()._replace(ids=tensor(torch.arange(6)))
        packing = Packing(tensor([row_format], torch.uint8))
        restored = ops.lookup_packed(batch.tables([stored]), packing, bags, width, FLOAT32).cpu()
        low, high = rows.float().aminmax(dim=1, keepdim=True)
        header_rounding = 2**-10 * (high.abs() + low.abs())
        assert ((restored - rows).abs() <= (high - low) / (2**bits - 1) / 2 + header_rounding).all()


@pytest.mark.parametrize("value", [float("inf"), -1e6, 1e9])
@pytest.mark.parametrize("place", [0, 5, 34])
def test_a_row_that_cannot_be_quantized_shows_it(value, place):
    rows = torch.zeros(1, 35)
    rows[0, place] = value
    header = ops.quantize_rows(tensor(rows), 8).cpu()[0, :4].view(torch.float16)
    assert not header.isfinite().all()


@pytest.mark.parametrize("bits", [8, 4, 2])
@pytest.mark.parametrize("place", [0, 5, 34])
def test_nan_is_quantized_as_the_least_number_of_its_row(bits, place):
    rows = torch.randn(2, 35)
    rows[:, place] = 9
    rows[:, place] = rows.amin(1)
    expected = ops.quantize_rows(tensor(rows), bits)
    rows[:, place] = torch.nan
    assert_same(ops.quantize_rows(tensor(rows), bits), expected)
