"""The parts of a `Sequential` network. An elementwise activation is listed as it stands."""

from nngpverify.model.parts import Aggregate, AvgPool, Conv, Dense, Flatten, GlobalAvgPool
from nngpverify.model.vector import Maxout, VectorActivation

__all__ = [
    "Aggregate",
    "AvgPool",
    "Conv",
    "Dense",
    "Flatten",
    "GlobalAvgPool",
    "Maxout",
    "VectorActivation",
]
