"""How often the split is wholly right on the held-out prompts: `bench split [LANGUAGE_MODEL [PROMPTS]]`."""

import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from ..tiara.prompts.organize import accept
from ..tiara.prompts.prompt import Part, Prompt
from ..tiara.prompts.reader import read
from ..tiara.prompts.split import COMPONENTS, split_sentence
from .timing import heading, row


def labelled(name: str) -> list[list[str]]:
    path = Path(__file__).resolve().parents[1] / "tests" / "data" / f"split_{name}.tsv"
    return [line.split("\t") for line in path.read_text("utf-8").splitlines()]


def right(splits: Sequence[Sequence[Part]], rows: Sequence[Sequence[str]]) -> int:
    def words(parts: Sequence[str]) -> list[list[str]]:
        return [re.findall(r"\w+", part.lower()) for part in parts]

    found = ([Prompt.of(parts).component(name) for name in COMPONENTS] for parts in splits)
    return sum(words(own) == words(expected[1:]) for own, expected in zip(found, rows, strict=True))


def main(model: str = "", count: str = "1000") -> None:
    rows = labelled("held_out")[: int(count)]
    heading("Split by", "Prompts", "Right", "Rejected", "s per prompt")
    began = time.perf_counter()
    row(
        "rules",
        len(rows),
        right([split_sentence(prompt) for prompt, *_ in rows], rows),
        0,
        (time.perf_counter() - began) / len(rows),
    )
    if model:
        from . import host  # noqa: F401, I001  # chooses the device
        from ..tiara.host.media.language import ask

        began = time.perf_counter()
        notices: list[str] = []
        answers = ask(model, [prompt for prompt, *_ in rows], COMPONENTS)
        splits = [
            accept(answer, read(prompt)[0][0], COMPONENTS, notices)
            for answer, (prompt, *_) in zip(answers, rows, strict=True)
        ]
        row(model, len(rows), right(splits, rows), len(notices), (time.perf_counter() - began) / len(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
