"""A pytest plugin that hides fbgemm_gpu, as if it were not installed."""

import sys

sys.modules["fbgemm_gpu"] = None
