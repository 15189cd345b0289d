"""Bags of unequal length, with the arguments that FBGEMM gives them."""
