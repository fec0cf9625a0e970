"""`python tools/run.py demo | test | serve | bench | compare | kernels | templates | train`, in a sandbox that is built on first use."""

import importlib
import importlib.util
import sys
from pathlib import Path


def load_pack() -> None:
    """Makes the pack importable as `comfyui_tiara`, by path, as ComfyUI does."""
    spec = importlib.util.spec_from_file_location("comfyui_tiara", Path(__file__).resolve().parents[1] / "__init__.py")
    assert spec and spec.loader
    spec.loader.exec_module(sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec)))


if __name__ == "__main__":
    load_pack()
    sys.exit(importlib.import_module("comfyui_tiara.tools.commands").main())
