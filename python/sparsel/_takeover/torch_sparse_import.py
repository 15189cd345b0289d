"""`dropins` for torch_sparse, as that package and the `torch-sparse` distribution call it."""

import functools

from . import dropins

install = functools.partial(dropins.serve, "torch_sparse")
plain_import_path = functools.partial(dropins.plain_import_path, "torch_sparse")
