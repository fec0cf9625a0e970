"""The timeline's edits of a script. Each changes as little of its text as it can, and is checked by reading it again."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

from .items import key_of
from .keys import SPAN, fold
from .lines import ScriptError
from .reader import read
from .script import MAX_FRAME, Hold, Script
from .split import write_flags

_BREAK = r"(\r\n?|[\n\u2028\u2029])"
_SEED = re.compile(r"(?<!-)--seed[ =:]*[0-9]+", re.I)
MAX_TRIED = 24  # places for a seed

Parse = Callable[[str], Script]  # with the node's settings


def joined(holds: Sequence[Hold], index: int, edge: str) -> int | None:
    """Where an edge touches a neighbour's, the index of the later of the two prompts."""
    later = index + (edge == "end")
    return later if 0 < later < len(holds) and holds[later - 1].end == holds[later].start else None


def limits(holds: Sequence[Hold], index: int, edge: str, alone: bool = False) -> tuple[int, int]:
    """The first and last frame to which an edge can go. It stops at its neighbours, and no two prompts start together."""
    if not alone and (later := joined(holds, index, edge)):
        return holds[later - 1].start + 1, limits(holds, later, "start", alone=True)[1]
    hold, after = holds[index], holds[index + 1].start if index + 1 < len(holds) else MAX_FRAME
    if edge == "end":
        return hold.start, after
    return max(holds[index - 1].end, holds[index - 1].start + 1) if index else 0, min(hold.end, after - 1)


def moved(holds: tuple[Hold, ...], index: int, edge: str, frame: int, alone: bool = False) -> tuple[Hold, ...]:
    """Two edges that touch move together, unless one is to move `alone`."""
    first, last = limits(holds, index, edge, alone)
    frame, changed = max(first, min(frame, last)), list(holds)
    later = None if alone else joined(holds, index, edge)
    for each, own in [(later - 1, "end"), (later, "start")] if later else [(index, edge)]:
        changed[each] = replace(holds[each], start=frame) if own == "start" else replace(holds[each], end=frame)
    return tuple(changed)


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


def _keys(script: Script) -> list[str]:
    """Each hold as a range, in frames if the script has any."""
    in_frames = any(entry.start and entry.start.unit == "f" for entry in read(script.typed)[0])
    return [
        "-".join(f"{time}f" if in_frames else _seconds(time, script.fps) for time in (hold.start, hold.end))
        for hold in script.holds
    ]


def _first_that_reads(wanted: Script, parse: Parse, attempts: Iterable[str]) -> str:
    """Failing all attempts, the script is spread over one line for each scene; failing that, it takes its normal form."""
    comments = [line for line in wanted.typed.splitlines() if re.match(r"\s*(#(?!#)|//)", line)]

    def spread() -> Iterator[str]:
        entries = read(wanted.typed)[0]
        in_order = sorted(entries, key=lambda entry: entry.start.frame(wanted.fps) if entry.start else 0)
        scenes = (
            f"{key}: {entry.text}" + write_flags(replace(entry, directions=prompt.directions))
            for key, entry, prompt in zip(_keys(wanted), in_order, wanted.prompts, strict=True)
        )
        before, after = entries[0].before.rstrip(), re.sub(r"^\s+", "\n\n", entries[0].after)
        yield "\n".join(filter(None, [*comments, before, *scenes])) + after

    for attempt in chain(attempts, spread()):
        with suppress(ScriptError):
            if parse(attempt) == wanted:
                return attempt
    return "\n".join([*comments, wanted.normal_form()])


def retime(script: Script, parse: Parse, index: int, edge: str, frame: int, alone: bool = False) -> str:
    wanted = replace(script, holds=moved(script.holds, index, edge, frame, alone))
    if wanted == script:
        return script.typed
    keys = _keys(wanted)
    changed = [each for each, hold in enumerate(script.holds) if hold != wanted.holds[each]]

    def in_place(indices: Iterable[int]) -> str:
        pieces = re.split(_BREAK, script.typed)
        for each in indices:
            place = 2 * (script.holds[each].line.number - 1)
            pieces[place] = _with_key(pieces[place], keys[each])
        return "".join(pieces)

    with_earlier = range(
        max(0, changed[0] - 1), changed[-1] + 1
    )  # the hold before may end a transition before this one
    return _first_that_reads(wanted, parse, map(in_place, (changed, with_earlier, range(len(keys)))))


def reseed(script: Script, parse: Parse, index: int, seed: int) -> str:
    """Writes a scene's `--seed`: in place of the one that it has, or else at the end of its text."""
    prompts = list(script.prompts)
    prompts[index] = replace(prompts[index], directions=replace(prompts[index].directions, seed=seed))
    pieces, first = re.split(_BREAK, script.typed), script.holds[index].line.number
    stop = min((hold.line.number for hold in script.holds if hold.line.number > first), default=len(pieces) + 1)

    def attempts() -> Iterator[str]:
        for place in range(2 * (first - 1), min(len(pieces), 2 * (stop - 1)), 2):
            line = pieces[place]
            if script.prompts[index].directions.seed is not None:
                edits = [(found.span(), f"--seed {seed}") for found in _SEED.finditer(line)]
            else:  # its text may end before a closing mark, or before the line's next scene
                ends = [found.start() for found in re.finditer(r"(?<=\S)\s*(?:$|[|\]\[\"()])", line)]
                edits = [((end, end), f" --seed {seed}") for end in reversed(ends)]
            for (start, end), flag in edits:
                yield "".join([*pieces[:place], line[:start], flag, line[end:], *pieces[place + 1 :]])

    return _first_that_reads(replace(script, prompts=tuple(prompts)), parse, islice(attempts(), MAX_TRIED))
