"""`run.py test`: the linters, and the tests in two processes."""

import os
import subprocess
from pathlib import Path

from . import sandbox
from .sandbox import PACKAGE, PYTHON, ROOT, SANDBOX

TESTS = ROOT / "tests"
PROCESSES = min(2, os.cpu_count() or 1)
SLOW_FIRST = ("templates", "browser", "install", "server")  # so that both processes end on short files
QUICK = ("host/test_long_sampler.py", "host/test_story.py", "algorithms")
NOT_QUICK = ("algorithms/test_backends.py", "algorithms/test_metrics.py")


def _call(*command: str | Path, **environment: str) -> bool:
    return subprocess.call(command, cwd=SANDBOX, env=sandbox.environment() | environment) == 0


def _lint() -> dict[str, bool]:
    settings, packs = ROOT / "pyproject.toml", str(sandbox.PACKS)
    packages = (f"--package={PACKAGE}.{name}" for name in ("nodes", "tiara", "tools", "benchmarks"))
    imports = "from importlinter.cli import lint_imports_command as main; main()"
    return {
        "ruff": _call(PYTHON, "-m", "ruff", "check", ROOT),
        "ruff format": _call(PYTHON, "-m", "ruff", "format", "--check", ROOT),
        "mypy": _call(PYTHON, "-m", "mypy", "--config-file", settings, *packages, MYPYPATH=packs, PYTHONPATH=""),
        "the import check": _call(PYTHON, "-c", imports, "--no-logo", settings, PYTHONPATH=packs),
        "tsc": _call(*sandbox.typescript(), "--project", ROOT),
    }


def _in_parallel(arguments: list[str | Path]) -> bool:
    """Each process takes the next file when it is free, and has one thread."""
    options = ("-n", str(PROCESSES), "--dist", "loadfile", "--no-loadscope-reorder")
    return _call(PYTHON, "-m", "pytest", *options, *arguments, OMP_NUM_THREADS="1")


def _chosen(arguments: list[str]) -> bool:
    if any("browser" in argument or "templates" in argument for argument in arguments):
        sandbox.install_browser()
    targets = [str(Path(argument).absolute()) if argument.startswith("tests") else argument for argument in arguments]
    if not any(argument.startswith("tests") for argument in arguments):
        targets.append(str(TESTS))
    return _call(PYTHON, "-m", "pytest", *targets)


def run(arguments: list[str]) -> int:
    paths: list[str | Path]
    if arguments == ["--quick"]:
        paths = [*(TESTS / name for name in QUICK), *(f"--ignore={TESTS / name}" for name in NOT_QUICK)]
    elif arguments:
        return int(not _chosen(arguments))
    else:
        sandbox.install_browser()
        sandbox.newest_front_end()  # before two processes want it
        others = sorted(path for path in TESTS.rglob("test_*.py") if path.parent.name not in SLOW_FIRST)
        paths = [*(TESTS / name for name in SLOW_FIRST), *others]
    passed = _lint() | {"pytest": _in_parallel(paths)}
    if failed := [name for name, has_passed in passed.items() if not has_passed]:
        print(f"Failed: {', '.join(failed)}.")
    return int(bool(failed))
