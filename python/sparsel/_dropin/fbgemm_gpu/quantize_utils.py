"""How MX4 would round. TorchRec imports it for every codec."""

import enum


class RoundingMode(enum.IntEnum):
    nearest = 0
    floor = 1
    even = 2
    stochastic = 3
    ceil = 4
