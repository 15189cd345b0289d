"""Which optional packages this one uses. It sorts by itself, so pyg-lib is not among them."""

WITH_PYG_LIB = False
WITH_INDEX_SORT = False
