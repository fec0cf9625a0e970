"""The commands of `tools/run.py`."""

import argparse
import subprocess
import sys
from pathlib import Path

from . import comparison, kernel_report, sandbox, suite
from .client import Client
from .sandbox import PACKAGE, PYTHON, ROOT, SANDBOX
from .server import ON_CPU, Server


def _python(*arguments: str | Path, **environment: str) -> int:
    return subprocess.call([PYTHON, *arguments], cwd=SANDBOX, env=sandbox.environment() | environment)


def _device_options() -> tuple[str, ...]:
    return ON_CPU if _python("-c", "import torch; exit(not torch.accelerator.is_available())") else ()


def demo(arguments: list[str]) -> int:
    """Runs the demo workflow on the real server, and prints the video's path."""
    print("Starting ComfyUI and running workflows/demo_story.json ...", flush=True)
    with Server(SANDBOX / "data", *ON_CPU, *arguments) as server:
        print(server.video(server.run(server.graph(ROOT / "workflows" / "demo_story.json"))))
    return 0


def serve(arguments: list[str]) -> int:
    """Opens the sandbox for the browser. Further arguments go to ComfyUI."""
    return subprocess.call(Server(SANDBOX / "data", *_device_options(), *arguments, port=8188).command)


def test(arguments: list[str]) -> int:
    """Runs the linters and all tests; with --quick, the linters and the fast tests. Other arguments go to pytest alone."""
    return suite.run(arguments)


def bench(arguments: list[str]) -> int:
    """Runs one of the benchmarks, by name."""
    names = sorted(path.stem for path in (ROOT / "benchmarks").glob("*.py") if "__main__" in path.read_text("utf-8"))
    if not arguments or arguments[0] not in names:
        sys.exit(f"Name a benchmark: {', '.join(names)}.")
    return _python("-m", f"{PACKAGE}.benchmarks.{arguments[0]}", *arguments[1:])


def compare(arguments: list[str]) -> int:
    """Writes the paper's Table 1 for a workflow and a list of prompts, with and without our nodes."""
    chosen = comparison.options().parse_args(arguments)
    if chosen.server:
        print(comparison.table(Client(chosen.server if "://" in chosen.server else f"http://{chosen.server}"), chosen))
        return 0
    sandbox.prepare()
    with Server(SANDBOX / "data", *_device_options()) as server:
        print(comparison.table(server, chosen))
    return 0


def kernels(arguments: list[str]) -> int:
    """Tests the attention kernels and times them on this card, with this Python's torch and no sandbox."""
    return kernel_report.run(arguments)


def templates(arguments: list[str]) -> int:
    """Runs ComfyUI's official video templates, or those named, with our samplers, and prints the table."""
    sandbox.install_browser()
    return _python(ROOT / "tests" / "templates" / "table.py", *arguments)


def train(arguments: list[str]) -> int:
    """Trains the demo model again."""
    return _python("-m", f"{PACKAGE}.tools.training", *arguments)


def main() -> int:
    commands = {command.__name__: command for command in (demo, test, serve, bench, compare, kernels, templates, train)}
    summary = "\n".join(f"{name:10} {command.__doc__}" for name, command in commands.items())
    parser = argparse.ArgumentParser(epilog=summary, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    chosen = parser.parse_args()
    try:
        if chosen.command not in ("compare", "kernels"):
            sandbox.prepare()
        return commands[chosen.command](chosen.arguments)
    except (RuntimeError, OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        return 130
