"""Token alignment, so that subject meets subject: of two encoded prompts, or as in the paper, of all prompts' text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, cycle, islice, zip_longest
from typing import Generic, TypeVar

T = TypeVar("T")

Row = tuple[str, ...]

Rows = Mapping[str, Sequence[int]]  # where each component's tokens lie in an encoded prompt
Pairs = list[tuple[int | None, int | None]]

TEMPLATE = ""  # stands for the tokens that the tokenizer adds
IN_TEXT = {"repeat_in_text": "repeat", "commas_in_text": "blank"}
PADDINGS = ("repeat", "blank", "none", *IN_TEXT)


def pairs(first: Rows, second: Rows, repeats: bool) -> Pairs:
    """The rows that meet. The shorter side of a component is repeated, or else some rows meet none."""
    found: Pairs = []
    for name in dict.fromkeys([*first, *second]):
        a, b = first.get(name, ()), second.get(name, ())
        if repeats and a and b and name != TEMPLATE:
            found += islice(zip(cycle(a), cycle(b), strict=False), max(len(a), len(b)))
        else:
            found += zip_longest(a, b)
    return found


@dataclass(frozen=True)
class Component(Generic[T]):
    tokens: Sequence[T]
    again: Sequence[T]  # the tokens of a repetition, which follows a space


def align(prompts: Sequence[Sequence[Component[T]]], padding: str, neutral: T) -> list[list[list[T]]]:
    """Padded tokens by prompt and component. An empty component has nothing to repeat and gets `neutral`."""
    widths = [max(len(part.tokens) for part in column) for column in zip(*prompts, strict=True)]

    def pad(part: Component[T], width: int) -> list[T]:
        filler = part.again if padding == "repeat" and part.tokens and part.again else [neutral]
        return [*part.tokens, *islice(cycle(filler), width - len(part.tokens))]

    return [[pad(part, width) for part, width in zip(prompt, widths, strict=True)] for prompt in prompts]


def table_rows(prompts: Sequence[Sequence[tuple[str, str, int, int]]]) -> list[Row]:
    """From each prompt's (component, text, tokens, tokens of padding). Read downwards, the texts are the encoder's."""
    rows: list[Row] = [("prompt", "component", "span", "tokens", "padding", "text")]
    for number, parts in enumerate(prompts, 1):
        ends = accumulate(tokens + padding for _, _, tokens, padding in parts)
        for (name, text, tokens, padding), end in zip(parts, ends, strict=True):
            span = f"{end - tokens - padding}-{end - 1}" if tokens + padding else "-"
            rows.append((str(number), name, span, str(tokens), str(padding), " ".join(text.split())))
    return rows


def table(rows: Sequence[Row]) -> str:
    widths = [max(len(row[column]) for row in rows) for column in range(5)] + [0]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
