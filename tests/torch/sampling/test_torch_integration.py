"""Seeds, threads, compilers, back ends and devices."""

import pytest
import torch

import torch_sparse
from tests.torch.ops.cases import check_views, expanded, strided
from tests.torch.sampling.graphs import OPS, csr, ids, lists, matrix, random_graph
from torch_sparse import SparseTensor


@pytest.fixture
def _restore_threads():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.mark.usefixtures("_restore_threads")
def test_the_seed_decides_the_sample_at_any_thread_count():
    graph, seeds = random_graph(20_000, 300_000), torch.arange(3000)
    typed = {"v__to__v": graph[0]}, {"v__to__v": graph[1]}, {"v": seeds}

    def samples(seed, threads):
        torch.manual_seed(seed)
        torch.set_num_threads(threads)
        results = [
            OPS.random_walk(*graph, seeds, 5),
            SparseTensor(None, *graph).sample(5, seeds),
            OPS.sample_adj(*graph, seeds, 5, False),
            OPS.ego_k_hop_sample_adj(*graph, seeds[:50], 2, 5, False),
            OPS.neighbor_sample(*graph, seeds, [5, 5], False, True),
            OPS.neighbor_sample(*graph, seeds, [5], True, False),
            OPS.hgt_sample(*typed, {"v": [500, 500]}, 2),
        ]
        return lists(results)

    first = samples(1, threads=1)
    assert samples(1, threads=3) == first
    assert all(a != b for a, b in zip(samples(2, threads=1), first, strict=True))


ROWPTR, COL = csr([[1, 2], [0], [0]])
SEEDS = ids([2, 0])
TYPED = [ROWPTR], [COL], [0, 0], [SEEDS], [1]
SAMPLES = {
    "random_walk": (ROWPTR, COL, SEEDS, 3, 7),
    "sample_columns": (ROWPTR, COL, 3, SEEDS, 4, 7),
    "sample_block": (ROWPTR, COL, SEEDS, 1, False, True, 7),
    "relabel": (COL, SEEDS),
    "induced_subgraph": (ROWPTR, COL, SEEDS, True),
    "sample_ego_networks": (ROWPTR, COL, SEEDS, 2, 1, False, 7),
    "sample_neighbors": (*TYPED, [], [], 1, False, False, 7),
    "sample_by_budget": (*TYPED, 1, 7),
    "reverse_cuthill_mckee": (ROWPTR, COL),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_shapes_match_the_kernels(name):
    operator, checks = getattr(torch.ops.sparsel, name).default, ["test_schema", "test_faketensor"]
    results = torch.library.opcheck(operator, SAMPLES[name], test_utils=checks)
    assert set(results.values()) == {"SUCCESS"}


def pipeline(graph: SparseTensor, seeds: torch.Tensor):
    walks = torch_sparse.random_walk(graph, seeds, 3)
    again = torch_sparse.random_walk(graph, seeds, 3)
    block, nodes = torch_sparse.sample_adj(graph, torch_sparse.sample(graph, 2, seeds)[0], 2)
    return walks, again, block.storage.col(), torch_sparse.saint_subgraph(graph, nodes)[1]


@pytest.mark.parametrize(
    "transform",
    [
        torch.jit.script,
        lambda function: torch.compile(function, fullgraph=True, backend="aot_eager"),
        torch.inference_mode(),
    ],
    ids=["script", "compile", "inference"],
)
def test_a_pipeline_draws_what_eager_code_does(transform):
    results = []
    for function in (pipeline, transform(pipeline)):
        torch.manual_seed(0)
        results.append(lists(function(matrix([range(9)] * 9), SEEDS)))
    assert results[0] == results[1]
    assert results[0][0] != results[0][1]


@pytest.mark.parametrize("view", [strided, expanded])
@pytest.mark.parametrize("name", SAMPLES)
def test_a_view_of_any_argument_gives_what_its_copy_does(name, view):
    check_views(getattr(torch.ops.sparsel, name), SAMPLES[name], view)
