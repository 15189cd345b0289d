"""Keras layers on sparsel's operators. docs/keras.md is their manual.

Their names, configs and saved weights are a stored format: every later version must open them.
"""

import keras

from ._dense import FusedDense, LayerNorm, TensorInteraction
from ._embedding import FusedEmbeddingBags

__all__ = ["FusedDense", "FusedEmbeddingBags", "LayerNorm", "TensorInteraction"]

# Files name a class by its module too, and only this one is promised to stay.
for _name in __all__:
    globals()[_name].__module__ = __name__
    keras.saving.register_keras_serializable("sparsel")(globals()[_name])
