"""Lines an index up with the tensor that it belongs to."""

from sparsel._ops.segments.scatter import broadcast

__all__ = ["broadcast"]
