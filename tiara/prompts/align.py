"""Token alignment: pads each component to the length that it has in the longest prompt."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, cycle, islice
from typing import Generic, TypeVar

T = TypeVar("T")

Row = tuple[str, ...]

PADDINGS = ("repeat", "blank", "none")


@dataclass(frozen=True)
class Component(Generic[T]):
    tokens: Sequence[T]
    again: Sequence[T]  # the tokens of a repetition, which follows a space


def align(prompts: Sequence[Sequence[Component[T]]], padding: str, neutral: T) -> list[list[list[T]]]:
    """Padded tokens by prompt and component. An empty component has nothing to repeat and gets `neutral`."""
    widths = [max(len(part.tokens) for part in column) for column in zip(*prompts, strict=True)]

    def pad(part: Component[T], width: int) -> list[T]:
        filler = part.again if padding == "repeat" and part.tokens and part.again else [neutral]
        return [*part.tokens, *islice(cycle(filler), 0 if padding == "none" else width - len(part.tokens))]

    return [[pad(part, width) for part, width in zip(prompt, widths, strict=True)] for prompt in prompts]


def table_rows(
    names: Sequence[str],
    texts: Sequence[Sequence[str]],
    prompts: Sequence[Sequence[Component[T]]],
    padded: Sequence[Sequence[Sequence[T]]],
) -> list[Row]:
    """One row for each component of each prompt: its span among the prompt's tokens, and how much is padding."""
    rows: list[Row] = [("prompt", "component", "span", "tokens", "padding", "text")]
    for number, (words, parts, results) in enumerate(zip(texts, prompts, padded, strict=True), 1):
        ends = accumulate(map(len, results))
        for name, text, part, result, end in zip(names, words, parts, results, ends, strict=True):
            span = f"{end - len(result)}-{end - 1}" if result else "-"
            rows.append((str(number), name, span, str(len(part.tokens)), str(len(result) - len(part.tokens)), text))
    return rows


def table(rows: Sequence[Row]) -> str:
    widths = [max(len(row[column]) for row in rows) for column in range(5)] + [0]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
