"""The inputs that the user asked for, as suites see them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from benchmarks.inputs.graphs import Catalogue, Graph, enlarged

_GENERATED = ("powerlaw-1M", "mesh-1M", "powerlaw-8M", "mesh-8M")
_QUICK_GRAPH = "powerlaw-100k"
_QUICK_WIDTH = 64
_ALWAYS_AFFORDABLE_WIDTH = 16


@dataclass
class Selection:
    """Each method takes a suite's own default and returns it unless the user chose otherwise."""

    catalogue: Catalogue
    chosen_graphs: Sequence[str] = ()
    chosen_widths: Sequence[int] = ()
    quick: bool = False
    notes: list[str] = field(default_factory=list)

    def graph_names(self, default: Sequence[str] = ()) -> Sequence[str]:
        """With no default: every graph in the data directory, and the generated ones."""
        if self.chosen_graphs:
            return self.chosen_graphs
        return (
            [_QUICK_GRAPH] if self.quick else default or [*self.catalogue.data_files, *_GENERATED]
        )

    def graphs(self, default: Sequence[str] = ()) -> Iterator[Graph]:
        return (self.catalogue.load(name) for name in self.graph_names(default))

    def square_graphs(self, default: Sequence[str]) -> Iterator[Graph]:
        for graph in self.graphs(default):
            if graph.rows == graph.columns:
                yield graph
            else:
                self.note(f"{graph.name} is left out: it is not square.")

    def growing_graphs(self, default: Sequence[str]) -> Iterator[tuple[str, str, Graph]]:
        """(name, "1x" or "10x", graph): each generated graph, then one ten times its size."""
        for name in self.graph_names(default):
            larger = enlarged(name, 10)
            if larger is None:
                self.note("Only generated graphs can grow; the others are left out.")
                continue
            for size, source in (("1x", name), ("10x", larger)):
                yield name, size, self.catalogue.load(source)

    def widths(self, graph: Graph, default: Sequence[int], max_work: int) -> Sequence[int]:
        """Default widths past 16 are left out where entries times width exceeds `max_work`."""
        if self.chosen_widths:
            return self.chosen_widths
        if self.quick:
            return [_QUICK_WIDTH]
        widest = max(_ALWAYS_AFFORDABLE_WIDTH, max_work // graph.entries)
        if max(default) > widest:
            self.note(
                f"Widths past {_ALWAYS_AFFORDABLE_WIDTH} are left out where entries times width "
                f"exceeds {max_work // 10**6} million, unless --width asks for them."
            )
        return [width for width in default if width <= widest]

    def note(self, text: str) -> None:
        """Says something under the current suite's table."""
        if text not in self.notes:
            self.notes.append(text)
