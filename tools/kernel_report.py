"""`run.py kernels`: the kernel tests, then the table for this card. It installs nothing and needs no network."""

import os
import subprocess
import sys
from importlib.util import find_spec

from . import sandbox
from .sandbox import PACKAGE, ROOT, SANDBOX


def run(arguments: list[str]) -> int:
    if not find_spec("torch"):
        sys.exit("This Python has no torch. Run the command with ComfyUI's Python.")
    sandbox.link()
    environment, around = sandbox.environment(), ROOT.parent.parent
    if not sandbox.comfyui().exists() and (around / "comfy").is_dir():  # the pack is in ComfyUI's custom_nodes
        environment["PYTHONPATH"] += os.pathsep + str(around)

    def python(module: str, *arguments: str) -> int:
        # The portable Python on Windows ignores PYTHONPATH.
        start = "import os, runpy, sys; sys.path[:0] = os.environ['PYTHONPATH'].split(os.pathsep); "
        code = start + f"runpy.run_module({module!r}, run_name='__main__', alter_sys=True)"
        return subprocess.call([sys.executable, "-c", code, *arguments], cwd=SANDBOX, env=environment)

    failed, verdict = 0, "were not run, since pytest is not installed"
    if find_spec("pytest"):
        failed = python(
            "pytest", *(str(ROOT / "tests" / "algorithms" / f"test_{name}.py") for name in ("attention", "backends"))
        )
        verdict = "FAILED" if failed else "passed"
    print(f"\nThe kernel tests {verdict}.", flush=True)
    return python(f"{PACKAGE}.benchmarks.cards", *arguments) or failed
