"""Moves one edge of a script's timeline, changing as little of its text as it can."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from .items import key_of
from .keys import SPAN, fold
from .lines import ScriptError
from .reader import read
from .script import MAX_FRAME, Hold, Script
from .split import write_flags


def moved(holds: tuple[Hold, ...], index: int, edge: str, frame: int) -> tuple[Hold, ...]:
    """An edge stops at its neighbours, and no two prompts start together."""
    hold, before = holds[index], holds[:index][-1:]
    after = holds[index + 1].start if index + 1 < len(holds) else MAX_FRAME
    if edge == "start":
        earliest = max((max(each.end, each.start + 1) for each in before), default=0)
        hold = replace(hold, start=max(earliest, min(frame, hold.end, after - 1)))
    else:
        hold = replace(hold, end=max(hold.start, min(frame, after)))
    return (*holds[:index], hold, *holds[index + 1 :])


def _seconds(frame: int, fps: float) -> str:
    """With no more digits than it takes to name the frame."""
    texts = (f"{frame / fps:.{digits}f}" for digits in range(7))
    return next(text for text in texts if abs(float(text) * fps - frame) < 0.4) + "s"


def _with_key(line: str, key: str) -> str:
    line = " ".join(line.lstrip("\ufeff").split())
    skip, old = key_of(line)
    if old and (old.title or old.text.start is None):  # a title stays, and so does a prompt before its time
        times = list(re.finditer(rf"(?<=[(\[]){SPAN}(?=[)\]])", fold(line), re.I))
        if times and (found := times[0 if old.title else -1]):
            return line[: found.start()] + key + line[found.end() :]
    return f"{line[:skip]}{key}: {line[skip:][old.text] if old else line[skip:]}".rstrip()


def retime(text: str, fps: float, parse: Callable[[str], Script], index: int, edge: str, frame: int) -> str:
    """`parse` reads a script with the node's settings. Every result is checked by reading it again."""
    script, entries = parse(text), read(text)[0]
    wanted = replace(script, holds=moved(script.holds, index, edge, frame))
    if wanted == script:
        return text
    in_frames = any(entry.start and entry.start.unit == "f" for entry in entries)
    keys = [
        "-".join(f"{time}f" if in_frames else _seconds(time, fps) for time in (hold.start, hold.end))
        for hold in wanted.holds
    ]

    def in_place(indices: Iterable[int]) -> str:
        pieces = re.split(r"(\r\n?|[\n\u2028\u2029])", text)
        for each in indices:
            place = 2 * (script.holds[each].line.number - 1)
            pieces[place] = _with_key(pieces[place], keys[each])
        return "".join(pieces)

    comments = [line for line in text.splitlines() if re.match(r"\s*(#(?!#)|//)", line)]

    def attempts() -> Iterator[str]:
        yield in_place([index])
        yield in_place(range(max(0, index - 1), index + 1))  # the hold before may end a transition before this one
        yield in_place(range(len(keys)))
        in_order = sorted(entries, key=lambda entry: entry.start.frame(fps) if entry.start else 0)
        scenes = (f"{key}: {entry.text}" + write_flags(entry) for key, entry in zip(keys, in_order, strict=True))
        yield "\n".join(filter(None, [*comments, entries[0].before.rstrip(), *scenes])) + re.sub(
            r"^\s+", "\n\n", entries[0].after
        )

    for attempt in attempts():
        try:
            if parse(attempt) == wanted:
                return attempt
        except ScriptError:
            continue
    return "\n".join([*comments, wanted.normal_form()])
