"""Imports Thinc without PyTorch, which it loads if it can. That would add 650 MB to its memory."""

import importlib
import sys
from typing import Any

modules: dict[str, Any] = sys.modules
# `None` here makes `import torch` fail.
modules["torch"] = None
importlib.import_module("thinc.api")
del modules["torch"]
