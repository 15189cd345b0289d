"""Every takeover. Start-up, SPARSEL_DISABLE, `sparsel info`, the profile and the docs read this.

The table in docs/command.md is written by `python -m tests.torch.takeover.docs_table`.
"""

from typing import NamedTuple


class Takeover(NamedTuple):
    name: str
    reroutes: str
    # For each import that starts it, the function of `module` that then gets the imported module.
    # A hook on "torch" waits for sparsel._ops too. A drop-in package has no hooks.
    hooks: dict[str, str]
    recognised_by: str
    # Imported only when a hook is due, so it may import its framework.
    module: str
    # The imports that switch it on without `sparsel run`.
    comes_with: tuple[str, ...] = ()
    # The option of `sparsel run` without which it stays off.
    option: str | None = None
    # Whether this drop-in gives way to an original that loads.
    stands_by: bool = False

    @property
    def is_drop_in(self) -> bool:
        """Whether it is a whole package, which the program imports as `name`."""
        return self.module == f"sparsel._dropin.{self.name}"

    @property
    def imports(self) -> list[str]:
        return [self.name] if self.is_drop_in else list(self.hooks)


_PYG_COMPANIONS = ("torch_sparse", "torch_scatter", "pyg_lib")

TAKEOVERS = [
    *(
        Takeover(
            name=package,
            reroutes=f"The whole `{package}` package",
            hooks={},
            recognised_by="Any version, or none, as long as it is not imported yet",
            module=f"sparsel._dropin.{package}",
            comes_with=(package,),
        )
        for package in (*_PYG_COMPANIONS, "torch_cluster")
    ),
    Takeover(
        name="pyg_companions",
        reroutes="PyG's `knn_graph`, `radius_graph`, batch vectors and `HeteroLinear`",
        hooks={"torch_geometric.nn": "take_over"},
        recognised_by="Those with the arguments of PyG 2.7 and 2.8",
        module="sparsel._takeover.pyg_companions",
        comes_with=("pyg_lib",),
    ),
    Takeover(
        name="pyg_messages",
        reroutes="PyG layers on an `edge_index`, and PyG's `scatter` and `softmax`",
        hooks={"torch_geometric.nn": "take_over"},
        recognised_by="PyG's `MessagePassing` as in 2.7 and 2.8",
        module="sparsel._takeover.pyg_messages",
        comes_with=_PYG_COMPANIONS,
    ),
    Takeover(
        name="pyg_edges",
        reroutes="PyG's `gcn_norm`, self-loops, `degree`, `coalesce`, sorting and `subgraph`",
        hooks={"torch_geometric.nn": "take_over"},
        recognised_by="Those functions with the arguments of PyG 2.7 and 2.8",
        module="sparsel._takeover.pyg_edges",
        comes_with=_PYG_COMPANIONS,
    ),
    Takeover(
        name="pyg_spmm",
        reroutes="PyG layers that multiply by a `SparseTensor`",
        hooks={"torch_geometric.utils._spmm": "take_over"},
        recognised_by="PyG's `spmm` as in 2.7 and 2.8, on sparsel's `torch_sparse`",
        module="sparsel._takeover.pyg_spmm",
        comes_with=("torch_sparse",),
    ),
    Takeover(
        name="pyg_sampler",
        reroutes="Sampling for PyG's `NeighborLoader` and `LinkNeighborLoader`",
        hooks={
            "torch_geometric.sampler.neighbor_sampler": "take_over",
            "torch_geometric.sampler.hgt_sampler": "prepare_hgt",
        },
        recognised_by="PyG's `NeighborSampler` with the arguments and fields of 2.8",
        module="sparsel._takeover.pyg_sampler",
        comes_with=_PYG_COMPANIONS,
    ),
    Takeover(
        name="pyg_walks",
        reroutes="The loss of PyG's `Node2Vec` and `MetaPath2Vec`",
        hooks={"torch_geometric.nn": "take_over"},
        recognised_by="Their `loss` as in 2.7 and 2.8",
        module="sparsel._takeover.pyg_walks",
        comes_with=_PYG_COMPANIONS,
    ),
    Takeover(
        name="pyg_index",
        reroutes="PyG's `index2ptr`, which misreads edges that are not contiguous",
        hooks={"torch_geometric.index": "take_over"},
        recognised_by="PyG's `index2ptr(index, size)`",
        module="sparsel._takeover.pyg_index",
        comes_with=_PYG_COMPANIONS,
    ),
    Takeover(
        name="sparse_mm",
        reroutes="`torch.sparse.mm`, `torch.spmm` and `@` of a sparse and a dense CPU matrix",
        hooks={"torch": "take_over"},
        recognised_by="torch 2.10 or later",
        module="sparsel._takeover.sparse_mm",
    ),
    Takeover(
        name="embeddings",
        reroutes="The backward pass of `nn.Embedding` and `nn.EmbeddingBag` on the CPU",
        hooks={"torch": "take_over_gradients"},
        recognised_by="torch's two kernels for it, and copy-on-write tensors, as in 2.10 to 2.15",
        module="sparsel._takeover.embeddings",
    ),
    Takeover(
        name="optimizers",
        reroutes="`torch.optim`'s SGD, Adagrad, Adam, AdamW, RMSprop, SparseAdam and clipping",
        hooks={"torch": "take_over_optimizers"},
        recognised_by="Their functions with the arguments of torch 2.10 to 2.15",
        module="sparsel._takeover.embeddings",
    ),
    Takeover(
        name="fbgemm",
        reroutes="`torch.ops.fbgemm` operators, also from TorchRec",
        hooks={"fbgemm_gpu": "take_over", "torch": "take_over_on_first_use"},
        recognised_by="Each operator whose schema is that of FBGEMM 1.9",
        module="sparsel._takeover.fbgemm",
        comes_with=("sparsel.fbgemm",),
    ),
    Takeover(
        name="fbgemm_gpu",
        reroutes="The part of the `fbgemm_gpu` package that TorchRec uses",
        hooks={},
        recognised_by="An `fbgemm_gpu` that is missing or fails to load",
        module="sparsel._dropin.fbgemm_gpu",
        comes_with=("fbgemm_gpu",),
        stands_by=True,
    ),
    Takeover(
        name="gloo",
        reroutes='`torch.distributed` groups that ask for `"gloo"`',
        hooks={"torch.distributed.distributed_c10d": "take_over"},
        recognised_by="torch's `_new_process_group_helper` with a `backend` argument",
        module="sparsel._takeover.gloo",
        option="distributed",
    ),
    Takeover(
        name="tensorflow",
        reroutes="TensorFlow's sparse kernels, and embeddings in its graphs",
        hooks={
            "sparsel_tensorflow": "count_kernels",
            "keras": "register_layers",
            "tensorflow": "take_over",
        },
        recognised_by="The exact TensorFlow that `sparsel-tensorflow` was built for",
        module="sparsel._takeover.tensorflow",
        comes_with=("sparsel_tensorflow",),
    ),
]
