"""A prompt's components: cut at `$` if it has any, and found by rule if not. No word moves."""

import re
from collections.abc import Sequence
from itertools import pairwise

from . import sentence
from .inline import LINE_BREAK
from .keys import fold
from .lines import ScriptError, mask_nested
from .prompt import SHARED, Part, Prompt
from .reader import Entry

COMPONENTS = ("subject", "action", "place", "time", "quality")
UNSPACED = "\u0e00-\u0eff\u3000-\u9fff\uff00-\uffef"  # scripts that are written without spaces

_PRICE = r"(?<=[0-9])[$＄]|[$＄](?=\.?[0-9])"


def _separators(text: str, names: Sequence[str]) -> list[re.Match[str]]:
    """`$place:`, or a `$` that stands alone, always separates. Another does unless it is in a price or in brackets."""
    masked = mask_nested(text)
    prices = {match.start() for match in re.finditer(_PRICE, text)}
    named = "|".join(map(re.escape, [*names, SHARED]))
    return [
        match
        for match in re.finditer(rf"(?<!\\)\$(?P<name>{named}):|(?P<alone>(?<!\S)\$(?!\S))|(?<!\\)\$", fold(text))
        if match["name"] or match["alone"] or (masked[match.start()] == "$" and match.start() not in prices)
    ]


def has_separator(text: str, names: Sequence[str]) -> bool:
    return bool(_separators(text, names))


def parts_of(entry: Entry, names: Sequence[str]) -> list[Part]:
    """Those of the scene's own text."""
    text, cuts = entry.text, _separators(entry.text, names)
    if not cuts:
        return split_sentence(_unescaped(text), names)
    parts: list[Part] = []
    place, gap = -1, ""
    for cut, following in pairwise([None, *cuts, None]):
        piece = text[cut.end() if cut else 0 : following.start() if following else None]
        name = cut["name"] if cut else None
        place = place + 1 if name is None else names.index(name) if name in names else place
        body = piece.strip()
        gap += piece[: len(piece) - len(piece.lstrip())]
        if not body:
            continue
        if name is None and place >= len(names):
            raise ScriptError(
                entry.line,
                f"this has more than {len(names)} components ({', '.join(names)}). Remove a $, or write \\$ for a dollar sign.",
            )
        touches = not parts or (not gap and (name or re.search(f"[{UNSPACED}]", parts[-1].text[-1] + body[0])))
        space = "" if touches else "\n" * min(2, gap.count("\n")) or " "
        parts.append(Part(name or names[place], space + _unescaped(body)))
        gap = piece[len(piece.rstrip()) :]
    if not parts:
        raise ScriptError(entry.line, "this prompt has separators but no words. Write a prompt, or delete the line.")
    return parts


def _unescaped(text: str) -> str:
    return re.sub(r"\\([$＄])", r"\1", text)


def prompt_of(entry: Entry, own: Sequence[Part]) -> Prompt:
    """A scene's own parts, between the shared text."""
    before = entry.before.rstrip()
    own = [part._replace(text=entry.before[len(before) :] + part.text) for part in own[:1]] + list(own[1:])
    parts = Prompt.of([Part(SHARED, _unescaped(before)), *own, Part(SHARED, _unescaped(entry.after))]).parts
    return Prompt(parts, entry.negative, entry.directions)


def write_flags(scene: Prompt | Entry) -> str:
    return str(scene.directions) + f" --neg {scene.negative}" * bool(scene.negative)


def write_prompt(prompt: Prompt, names: Sequence[str]) -> str:
    """One line that reads back as the same prompt. Components are named where their order is not the usual one."""
    escaped = [re.sub(rf"(?:(?<=\\)|(?!{_PRICE})|(?=.[^\W\d]))[$＄]", r"\\\g<0>", part.text) for part in prompt.parts]
    components = [part.component for part in prompt.parts]
    if components == [name for name in names if name in components] and all(text[0] == " " for text in escaped[1:]):
        texts = dict(zip(components, escaped, strict=True))
        line = " ".join(" $ ".join(texts.get(name, "").replace("\n", LINE_BREAK) for name in names).split())
    else:
        spaces = [" " if text[0].isspace() else "" for text in [" ", *escaped[1:]]]
        line = "".join(
            f"{space}${name}:{space}{text.lstrip(' ')}"
            for space, name, text in zip(spaces, components, escaped, strict=True)
        )
    return line.strip().replace("\n", LINE_BREAK) + write_flags(prompt)


def split_sentence(text: str, names: Sequence[str] = COMPONENTS) -> list[Part]:
    """Text that cannot be split stays whole, in the first component.

    The words of a standard component that `names` leaves out join the standard component before it.
    """
    words = None if "\n" in text else sentence.label(text)
    if words is None or len({word.label for word in words}) == 1:
        return [Part(names[0], text)]
    slots, slot = {}, names[0]
    for name in COMPONENTS:
        slots[name] = slot = name if name in names else slot
    return list(Prompt.of([Part(slots[word.label], " " * bool(i) + word.text) for i, word in enumerate(words)]).parts)
