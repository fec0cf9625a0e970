"""Runs all the official templates, or those named, and prints the table for docs/models.md."""

import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
import proof  # noqa: E402
import torch  # noqa: E402
from editor import opened  # noqa: E402
from making_long import Refused  # noqa: E402
from official import NAMES  # noqa: E402


@torch.no_grad()
def main(names):
    usage, passed = proof.usage(), 0
    print("| Template | Use | Continues from | Length is set on | First window |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, proof.serving(Path(folder)) as server, opened(server) as editor:
        for name in names:
            try:
                cells, passed = proof.prove(editor, name), passed + 1
            except Refused as refusal:
                cells = (f"refused: {str(refusal).partition('. ')[0]}", "", "")
            print("|", " | ".join([name, f"{usage[name]:,}", *cells]), "|", flush=True)
    print(f"\n{passed} of {len(names)} pass.")


if __name__ == "__main__":
    main(sys.argv[1:] or NAMES)
