"""Seeded chi-square tests. Each also fails on a bias of a tenth, planted in its own draws."""

import itertools
from collections import Counter

import pytest
import torch
from scipy.stats import chisquare

from tests.torch.sampling.graphs import OPS, Typed, csr, ids, matrix

DRAWS = 40_000
SIGNIFICANCE = 1e-4


def fits(counts, weights):
    scale = sum(counts) / sum(weights)
    return chisquare(counts, [weight * scale for weight in weights]).pvalue > SIGNIFICANCE


def assert_follows(outcomes, weights):
    """`weights` has one for each possible outcome, or lists them if they are equally likely."""
    weights = weights if isinstance(weights, dict) else dict.fromkeys(weights, 1)
    seen = Counter(outcomes)
    assert seen.keys() <= weights.keys()
    counts = [seen[outcome] for outcome in weights]
    assert fits(counts, weights.values())
    half = len(counts) // 2
    planted = [0.9 * count for count in counts[:half]] + [1.1 * count for count in counts[half:]]
    assert not fits(planted, weights.values())


def star(degree):
    """Node `degree` has the neighbours 0 to degree - 1, and they have none."""
    return [[]] * degree + [range(degree)]


def by_sample_adj(degree, count, replace, draws=DRAWS):
    return OPS.sample_adj(*csr(star(degree)), ids([degree] * draws), count, replace)[3].tolist()


def by_neighbor_sample(degree, count, replace, draws=DRAWS):
    seeds = ids([degree] * draws)
    return OPS.neighbor_sample(*csr(star(degree)), seeds, [count], replace, True)[3].tolist()


def by_typed_sample(degree, count, replace):
    typed = Typed({("a", "to", "b"): [range(degree)]})
    return typed.sample({"b": [0] * DRAWS}, [count], replace)[3]["a__to__b"]


def by_temporal_sample(degree, count, replace):
    """Every second neighbour lies in the future."""
    typed = Typed({("a", "to", "b"): [range(2 * degree)]})
    times = {"a": [0, 1] * degree, "b": [0]}
    edges = typed.sample({"b": [0] * DRAWS}, [count], replace, times=times)[3]["a__to__b"]
    return [edge / 2 for edge in edges]


def by_ego_sample(degree, count, replace):
    result = OPS.ego_k_hop_sample_adj(*csr(star(degree)), ids([degree] * DRAWS), 1, count, replace)
    return result[3].tolist()


def groups(numbers, size):
    return list(zip(*[iter(numbers)] * size, strict=True))


def subsets(numbers, size):
    return list(map(frozenset, groups(numbers, size)))


def all_subsets(degree, count):
    return map(frozenset, itertools.combinations(range(degree), count))


SAMPLERS = [by_sample_adj, by_neighbor_sample, by_typed_sample, by_temporal_sample]


@pytest.mark.parametrize("sampler", [*SAMPLERS, by_ego_sample])
@pytest.mark.parametrize(("count", "degree"), [(1, 2), (2, 4), (3, 7), (5, 6)])
def test_every_subset_is_equally_likely(sampler, count, degree):
    assert_follows(subsets(sampler(degree, count, False), count), all_subsets(degree, count))


@pytest.mark.parametrize("sampler", SAMPLERS[1:])
def test_with_replacement_every_sequence_is_equally_likely(sampler):
    assert_follows(groups(sampler(3, 4, True), 4), itertools.product(range(3), repeat=4))


@pytest.mark.parametrize("sampler", [by_sample_adj, by_ego_sample])
def test_with_replacement_every_neighbour_is_equally_likely(sampler):
    assert_follows(sampler(5, 1, True), range(5))


@pytest.mark.parametrize("count", [300, 400])
def test_long_rows_on_both_sides_of_the_change_of_method(count):
    edges = by_neighbor_sample(5000, count, False, draws=1000)
    assert {len(subset) for subset in subsets(edges, count)} == {count}
    assert_follows(edges, range(5000))


def test_two_draws_from_a_long_row_are_independent():
    pairs = groups(by_neighbor_sample(6000, 2, False), 2)
    thirds = [tuple(sorted(edge // 2000 for edge in pair)) for pair in pairs]
    cells = itertools.combinations_with_replacement(range(3), 2)
    assert_follows(thirds, {(a, b): 1999 / 2 if a == b else 2000 for a, b in cells})


def test_rows_hops_and_edge_types_are_independent():
    """A seed draws by two edge types, then its only neighbour by a third draws by the same two."""
    seeds = DRAWS // 2
    choices, onward = [[0, 1]] * DRAWS, [[seeds + at] for at in range(seeds)] + [[]] * seeds
    typed = Typed({("a", "x", "b"): choices, ("a", "y", "b"): choices, ("b", "z", "b"): onward})
    edges = typed.sample({"b": range(seeds)}, [1, 1])[3]
    x, y = ([edge % 2 for edge in edges[name]] for name in ("a__x__b", "a__y__b"))
    outcomes = zip(x[:seeds], x[seeds:], y[:seeds], y[1 : seeds + 1], strict=True)
    assert_follows(outcomes, itertools.product(range(2), repeat=4))


def test_calls_are_independent():
    assert_follows(
        groups([by_sample_adj(2, 1, False, draws=1)[0] for _ in range(8000)], 2),
        itertools.product(range(2), repeat=2),
    )


def test_every_walk_is_equally_likely():
    walks = matrix([range(3)] * 3).random_walk(ids([0] * DRAWS), 3)[:, 1:]
    assert_follows(map(tuple, walks.tolist()), itertools.product(range(3), repeat=3))
    abreast = groups(walks[:, 0].tolist(), 2)
    assert_follows(abreast, itertools.product(range(3), repeat=2))


def test_sample_draws_every_column_alike():
    drawn = matrix([range(3)] * 3).sample(2, torch.zeros(DRAWS, dtype=torch.int64))
    assert_follows(map(tuple, drawn.tolist()), itertools.product(range(3), repeat=2))


def test_hgt_sample_draws_by_squared_budget_without_replacement():
    """Each of many node types has three candidates, with budgets 1/3 + 1/2, the same, and 1/3."""
    kinds = [f"t{number}" for number in range(100)]
    typed = Typed({(kind, "to", "seed"): [[0, 1, 2], [0, 1]] for kind in kinds})
    samples = [typed.sample_by_budget({"seed": [0, 1]}, [2])[0] for _ in range(60)]
    rates = [25, 25, 4]
    weights = {
        (first, second): rates[first] * rates[second] / (sum(rates) - rates[first])
        for first, second in itertools.permutations(range(3), 2)
    }
    assert_follows([tuple(sample[kind]) for sample in samples for kind in kinds], weights)
