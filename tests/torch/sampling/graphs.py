"""Graphs as lists of rows, and samplers in plain Python that take every neighbour."""

import itertools

import torch
from hypothesis import strategies as st

import torch_sparse

OPS = torch.ops.torch_sparse


def ids(numbers):
    return torch.tensor(list(numbers), dtype=torch.int64)


def csr(rows):
    return ids(itertools.accumulate(map(len, rows), initial=0)), ids(itertools.chain(*rows))


def matrix(rows, width=None):
    """Each entry's value is its position."""
    rowptr, col = csr([sorted(row) for row in rows])
    sizes = (len(rows), len(rows) if width is None else width)
    return torch_sparse.SparseTensor(None, rowptr, col, torch.arange(len(col)), sizes)


def lists(result):
    if isinstance(result, dict):
        return {name: lists(part) for name, part in result.items()}
    return result.tolist() if isinstance(result, torch.Tensor) else list(map(lists, result))


def entries(rows, node):
    """The (position, neighbour) pairs of a row."""
    return list(enumerate(rows[node], start=sum(map(len, rows[:node]))))


def last_positions(nodes):
    return {node: position for position, node in enumerate(nodes)}


def edges_between(rows, owners, labels):
    """(owner's position, neighbour's label, entry's position) for each neighbour with a label."""
    return [
        (owner, labels[neighbor], edge)
        for owner, node in enumerate(owners)
        for edge, neighbor in entries(rows, node)
        if neighbor in labels
    ]


def as_columns(triples):
    return [[triple[part] for triple in triples] for part in range(3)]


def rows_of(m, n):
    """Unsorted, with duplicates and loops."""
    return st.lists(st.lists(st.integers(0, n - 1), max_size=7), min_size=m, max_size=m)


def seeds_of(n):
    return st.lists(st.integers(0, n - 1), max_size=5)


@st.composite
def seeded_graphs(draw):
    """(rows, seeds). In half of them the nodes lie far apart, so that their ids are hashed."""
    n, gap = draw(st.integers(1, 9)), draw(st.sampled_from([1, 200]))
    rows = [[] for _ in range(n * gap)]
    rows[::gap] = [[gap * node for node in row] for row in draw(rows_of(n, n))]
    return rows, [gap * node for node in draw(seeds_of(n))]


def random_graph(nodes, entries):
    """(rowptr, col), with a few long rows."""
    generator = torch.Generator().manual_seed(0)
    row, col = (nodes * torch.rand(2, entries, generator=generator) ** 3).long()
    return torch_sparse.SparseTensor(row=row, col=col, sparse_sizes=(nodes, nodes)).csr()[:2]


class Typed:
    """`relations` maps (source, kind, target) to the rows of the target's nodes."""

    def __init__(self, relations):
        self.relations = {"__".join(triple): rows for triple, rows in sorted(relations.items())}
        self.edge_types = list(relations)
        self.node_types = sorted({triple[end] for triple in relations for end in (0, 2)})
        self.colptr = {name: csr(rows)[0] for name, rows in self.relations.items()}
        self.row = {name: csr(rows)[1] for name, rows in self.relations.items()}

    def __repr__(self):
        return repr(self.relations)

    def each(self):
        for name, rows in self.relations.items():
            yield name, name.split("__")[0], name.split("__")[2], rows

    def sample(self, seeds, fanouts, replace=False, directed=True, times=None):
        graph = self.node_types, self.edge_types, self.colptr, self.row, _tensors(seeds)
        by_type, options = dict.fromkeys(self.relations, fanouts), (len(fanouts), replace, directed)
        if times is None:
            return lists(OPS.hetero_neighbor_sample(*graph, by_type, *options))
        return lists(
            OPS.hetero_temporal_neighbor_sample(*graph, by_type, _tensors(times), *options)
        )

    def sample_by_budget(self, seeds, quotas):
        by_type = dict.fromkeys(self.node_types, quotas)
        return lists(OPS.hgt_sample(self.colptr, self.row, _tensors(seeds), by_type, len(quotas)))

    def everything_within(self, seeds, hops, directed=True, times=None):
        """What `sample` gives without a limit. A node is (id, its seed if there are times)."""
        nodes = {
            kind: [(v, times and (kind, v, at)) for at, v in enumerate(seeds.get(kind, []))]
            for kind in self.node_types
        }
        found = {name: [] for name in self.relations}
        done = dict.fromkeys(nodes, 0)
        for _ in range(hops):
            sizes = {kind: len(listed) for kind, listed in nodes.items()}
            for name, source, target, rows in self.each():
                for owner in range(done[target], sizes[target]):
                    node, seed = nodes[target][owner]
                    for edge, v in entries(rows, node):
                        if seed and source in times and times[source][v] > times[seed[0]][seed[1]]:
                            continue
                        if (v, seed) not in nodes[source]:
                            nodes[source].append((v, seed))
                        found[name].append((owner, nodes[source].index((v, seed)), edge))
            done = sizes
        nodes = {kind: [v for v, _ in listed] for kind, listed in nodes.items()}
        return [nodes, *(by_column(found) if directed else self.between(nodes))]

    def between(self, nodes, last_copy=False):
        found = {}
        for name, source, target, rows in self.each():
            sources = nodes.get(source, [])
            labels = (
                last_positions(sources) if last_copy else {v: sources.index(v) for v in sources}
            )
            found[name] = edges_between(rows, nodes.get(target, []), labels)
        return by_column(found)


def by_column(found):
    """The dictionaries `row`, `col` and `edge`."""
    return [{name: as_columns(each)[part] for name, each in found.items()} for part in (1, 0, 2)]


def _tensors(by_type):
    return {kind: ids(numbers) for kind, numbers in by_type.items()}


SIZES = {"author": 3, "paper": 5, "venue": 2}


@st.composite
def typed_graphs(draw):
    """No edge ends in a venue, so nothing tells how many there are."""
    triples = [("paper", "cites", "paper"), ("author", "writes", "paper")]
    triples += [("venue", "prints", "paper"), ("paper", "by", "author")]
    graph = Typed({t: draw(rows_of(SIZES[t[2]], SIZES[t[0]])) for t in triples})
    return graph, {kind: draw(seeds_of(SIZES[kind])) for kind in ("paper", "author")}
