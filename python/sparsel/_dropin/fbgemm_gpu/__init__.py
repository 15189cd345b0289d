"""The part of fbgemm_gpu 1.9 that TorchRec uses, over sparsel's operators.

Modules and classes have FBGEMM's names, so that what is pickled with one package finds the other.
"""

import sparsel.fbgemm  # noqa: F401

__version__ = "1.9.0+sparsel"
open_source = True
