"""Trains the model of gcn.py twice on a plain edge_index, with sparsel and without."""

import argparse
import multiprocessing
import os
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

from tqdm import trange

DISABLE_FOR = {"sparsel": "0", "PyG alone": "1"}


def train(kernels: str, epochs: int) -> tuple[float, float]:
    """Return the training time and the test accuracy. Needs a process that has not loaded PyG."""
    os.environ["SPARSEL_DISABLE"] = DISABLE_FOR[kernels]
    # What torch has to say about PyG's code would break up the progress bars.
    warnings.filterwarnings("ignore", "`torch.jit.script`")
    import gcn
    import torch

    torch.manual_seed(0)
    trainer = gcn.Trainer(gcn.generate_graph())
    start = time.perf_counter()
    for _ in trange(epochs, desc=f"{kernels:<9}", unit="epoch"):
        trainer.step()
    return time.perf_counter() - start, trainer.test_accuracy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=20)
    epochs = parser.parse_args().epochs

    print(f"Training a two-layer GCN on a generated graph for {epochs} epochs.", flush=True)
    results = {}
    for kernels in DISABLE_FOR:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results[kernels] = process.submit(train, kernels, epochs).result()

    print(f"\n{'kernels':<9}  {'time':>8}  test accuracy")
    for kernels, (seconds, accuracy) in results.items():
        print(f"{kernels:<9}  {seconds:6.2f} s  {accuracy:13.1%}")
    print(f"\nspeed-up: {results['PyG alone'][0] / results['sparsel'][0]:.1f}x")


if __name__ == "__main__":
    main()
