import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.processes import ROOT, SPARSEL, profile_rows, run

DLRM = Path(__file__).with_name("dlrm.py")


def run_ranks(folder, ranks, *command):
    folder.mkdir()
    environment = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1}

    def run_rank(rank):
        return run(*command, DLRM, folder, rank, ranks, env=environment, timeout=300)

    with ThreadPoolExecutor(ranks) as pool:
        first, *_ = pool.map(run_rank, range(ranks))
    return json.loads(first.stdout.splitlines()[-1]), first.stderr


@pytest.mark.skipif(find_spec("torchrec") is None, reason="TorchRec is not installed")
@pytest.mark.parametrize("ranks", [1, 2])
def test_torchrec_trains_and_serves_alike(ranks, tmp_path):
    theirs, _ = run_ranks(tmp_path / "plain", ranks, sys.executable)
    ours, report = run_ranks(tmp_path / "served", ranks, SPARSEL, "run", "--profile")
    assert ours["losses"] == pytest.approx(theirs["losses"], abs=1e-4)
    assert sum(ours["losses"][-10:]) < 0.95 * sum(ours["losses"][:10])
    assert ours["scores"] == pytest.approx(theirs["scores"], abs=1e-5)
    calls = profile_rows(report)
    served = {name: count for (name, by, _), count in calls.items() if by == "sparsel"}
    lookup = "split_embedding_codegen_lookup"
    assert served[f"fbgemm.{lookup}_rowwise_adagrad_function_pt2.backward"] == 60
    assert served["fbgemm.dense_embedding_codegen_lookup_function.backward"] == 60
    assert served[f"fbgemm.int_nbit_{lookup}_function"] >= 2


NOT_COVERED = """
import torch
from fbgemm_gpu.split_table_batched_embeddings_ops_training import *

spec = [(4, 4, EmbeddingLocation.HOST, ComputeDevice.CPU)]
for mode in WeightDecayMode.COUNTER, WeightDecayMode.DECOUPLE_GLOBAL:
    tables = SplitTableBatchedEmbeddingBagsCodegen(
        spec,
        optimizer=OptimType.EXACT_ROWWISE_ADAGRAD,
        weight_decay_mode=mode,
        counter_based_regularization=(
            CounterBasedRegularizationDefinition() if mode == WeightDecayMode.COUNTER else None
        ),
        global_weight_decay=GlobalWeightDecayDefinition(),
    )
    before = tables.split_embedding_weights()[0].clone()
    tables(torch.tensor([1]), torch.tensor([0, 1])).sum().backward()
    assert not torch.equal(tables.split_embedding_weights()[0], before)
"""


@pytest.mark.skipif(find_spec("fbgemm_gpu") is None, reason="fbgemm_gpu is not installed")
def test_the_profile_says_why_the_original_served():
    rows = profile_rows(run(SPARSEL, "run", "--profile", "-c", NOT_COVERED).stderr)
    reasons = {why for _, server, why in rows if server == "original"}
    assert reasons == {"sparsel lacks this optimizer", "it applies global weight decay"}


def test_the_recommender_beats_the_most_popular(data_dir):
    output = run(
        sys.executable, ROOT / "examples" / "recommender.py", data_dir / "wiki_vote.npz"
    ).stdout
    popular, trained, quantized = map(float, re.findall(r"([\d.]+)%", output))
    assert trained > 1.5 * popular
    assert quantized > 0.9 * trained
