"""A script: prompts, each with the frames in which it holds alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from .keys import Time, fold, read_key
from .lines import Line, ScriptError
from .organize import adopt
from .prompt import SHARED, Part, Prompt
from .reader import Entry, read
from .split import COMPONENTS, parts_of, prompt_of, write_prompt

MAX_FRAME = 10**9
MAX_RANGES = 10_000  # characters


@dataclass(frozen=True)
class Hold:
    """From `end` to the next hold's `start` is a transition."""

    start: int
    end: int
    line: Line = field(compare=False)
    is_cut: bool = False  # whether nothing blends into it


@dataclass(frozen=True)
class Script:
    holds: tuple[Hold, ...]
    prompts: tuple[Prompt, ...]
    components: tuple[str, ...]
    fps: float = field(compare=False)
    typed: str = field(compare=False)
    notices: tuple[str, ...] = field(default=(), compare=False)

    @property
    def frames(self) -> int:
        return self.holds[-1].end + 1

    def normal_form(self) -> str:
        return "\n".join(
            f"{hold.start}f-{hold.end}f: {write_prompt(prompt, self.components)}"
            for hold, prompt in zip(self.holds, self.prompts, strict=True)
        )


def component_names(text: str) -> tuple[str, ...]:
    names = tuple(name.strip().lower() for name in re.split(r"[,$\n]", fold(text)) if name.strip())
    if not 2 <= len(names) <= 20 or len({*names, SHARED}) <= len(names):
        raise ValueError(f'components must list 2 to 20 different names, such as "{", ".join(COMPONENTS)}".')
    return names


def arrange(keys: Sequence[tuple[int, int | None, int, Line]], last_length: int) -> list[Hold]:
    """Holds from (start, end or None, frames of blending before the start, line), sorted by start.

    Where two ranges overlap, the overlap is the transition.
    """
    holds, start = [], keys[0][0]
    for (typed, end, _, line), (next_start, next_end, lead, next_line) in pairwise(keys):
        if typed == next_start:
            raise ScriptError(
                next_line, f"this starts at the same frame as line {line.number}. Change one of the times."
            )
        if next_start < start or (end is not None and next_end is not None and next_start < next_end < end):
            raise ScriptError(
                next_line, "this lies inside an earlier range, so it would never hold alone. End that range earlier."
            )
        end = max(start, next_start - lead) if end is None else end
        holds.append(Hold(start, min(end, next_start), line))
        start = max(end, next_start)
    _, end, _, line = keys[-1]
    holds.append(Hold(start, start + last_length if end is None else end, line))
    for hold in holds:
        if hold.end < hold.start:
            raise ScriptError(hold.line, "this range ends before it starts. Swap the two times.")
        if hold.end > MAX_FRAME:
            raise ScriptError(hold.line, f"this lies beyond frame {MAX_FRAME:,}. Check the time's unit.")
    return holds


def parse(
    text: str,
    fps: float,
    transition: float = 1.0,
    seconds_per_prompt: float = 5.0,
    style: str = "",
    components: Sequence[str] = COMPONENTS,
    organized: str | None = None,
) -> Script:
    """`organized` is a language model's split of the same prompts, used wherever it is faithful."""
    entries, notices = read(text)
    parts = [parts_of(entry, components) for entry in entries]
    if organized is not None:
        parts = adopt(organized, entries, components, notices)

    def start_of(index: int, entry: Entry) -> int:
        return entry.start.frame(fps) if entry.start else round(index * seconds_per_prompt * fps)

    keys = [
        (
            start_of(index, entry),
            entry.end.frame(fps) if entry.end else None,
            round(transition * fps) * (not entry.directions.cut),
            entry.line,
        )
        for index, entry in enumerate(entries)
    ]
    order = sorted(range(len(keys)), key=lambda index: keys[index][0])
    holds = arrange([keys[index] for index in order], round(seconds_per_prompt * fps))
    holds = [replace(hold, is_cut=entries[index].directions.cut) for hold, index in zip(holds, order, strict=True)]
    styled = tuple(_with_style(prompt_of(entries[index], parts[index]), " ".join(style.split())) for index in order)
    return Script(tuple(holds), styled, tuple(components), fps, text, tuple(dict.fromkeys(notices)))


def _with_style(prompt: Prompt, style: str) -> Prompt:
    if not style or re.search(rf"(?<![a-z0-9]){re.escape(style)}(?![a-z0-9])", prompt.text, re.I):
        return prompt
    last = prompt.parts[-1]
    comma = Part(last.component, "" if re.search(r"""[.,;!?…]["']?$""", fold(last.text)) else ",")
    return replace(prompt, parts=Prompt.of([*prompt.parts, comma, Part(SHARED, f" {style}")]).parts)


def read_ranges(text: str, name: str) -> list[tuple[Time, Time | None]]:
    """Ranges such as `4s-8s, 20s-end`, for the input called `name`."""
    if len(text) > MAX_RANGES:
        raise ValueError(f"{name} is longer than {MAX_RANGES:,} characters. Give fewer ranges.")
    ranges = []
    for typed in re.split(r"(?<![0-9]),|,(?![0-9]{1,3} ?(?:[a-z]|-|$))|[;\n]| and ", fold(text)):
        if not (piece := " ".join(typed.split())):
            continue
        key, is_open = read_key(piece), piece.lower().endswith("end")
        has_units = key and all(time.unit or not time.value for time in (key.start, key.end) if time)
        if not (key and has_units and (key.end or is_open)) or piece[key.text]:
            raise ValueError(f'{name}: "{piece[:60]}" is not a range. Write one as 4s-8s, 64f-128f or 20s-end.')
        if key.end and key.end.unit == key.start.unit and key.end.frame(1000) <= key.start.frame(1000):
            raise ValueError(f'{name}: "{piece}" does not end after it starts. Swap or correct the two times.')
        ranges.append((key.start, key.end))
    return ranges
