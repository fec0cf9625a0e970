"""Cuts lines into items: a key, if there is one, and a text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .keys import DECOR, LABEL, SCENE_WORD, SPAN, TIME, Key, fold, is_decade, read_key
from .lines import Line, ScriptError, mask_nested

MAX_HEADING = 100  # characters; a longer line is a prompt written in Markdown

_NORMAL_FORM = re.compile(r"[0-9]+f-[0-9]+f:.* \$(?: |$|[^$:]+:)")
_NO_CONTENT = re.compile(r"[-=*_{}\[\],;|: ]*$|WEBVTT\b|#(?!#)|//")
# Keys that count anywhere in a line
_ENCLOSED_KEY = re.compile(
    rf"\[(?:at |from )?(?P<times>{SPAN}) ?(?:\](?![ ,.;*]*$)|(?P<opens>:)(?![0-9]))"
    rf"|\((?:at |from )?(?P<round>{SPAN}) ?:(?![0-9])|\[{SCENE_WORD} ?[0-9]{{1,4}}\]",
    re.I,
)
# and those that count in a line that starts with one
_NEXT_KEY = re.compile(
    rf"""(?<=[,;.\]"]) ?(?P<quoted>["']{TIME}["'] ?[:="]|(?<=", )"[^"]{{1,30}}" ?:|(?<=,){TIME}: ?["']|(?<=, ){TIME}: ?["'])"""
    rf"""|(?<=[ ,;.])(?:at )?(?P<bare>{SPAN})(?:(?<![0-9]):|(?<=秒),)|(?<= )\((?P<range>{TIME} ?- ?{TIME})\)(?= [^(])""",
    re.I,
)
_LEADS_TO_TEXT = re.compile(r"\b(?:for|the|in|of|after|every|within|lasts?|her|his|their) $", re.I)


@dataclass
class Item:
    line: Line
    typed: str
    whole: str  # without a bullet or a label such as "Scene 2:"
    key: Key | None
    text: str  # without the key too
    before: str  # what parts it from the last item: a space, a line break, two of those, or "|"
    bullet: str
    is_labelled: bool

    @property
    def is_heading(self) -> bool:
        return self.bullet.startswith("#")


def _lead(folded: str) -> tuple[int, int]:
    """Where the bullet ends, and where any label after it does."""
    bullet = DECOR.match(folded).end()  # type: ignore[union-attr]
    label = LABEL.match(folded, bullet)
    return bullet, label.end() if label else bullet


def key_of(text: str) -> tuple[int, Key | None]:
    """Where a line's key would start, and the key."""
    folded = fold(text)
    skip = _lead(folded)[1]
    return skip, read_key(folded[skip:], is_title=folded.startswith(("##", "**")))


def _has_unit(times: str) -> bool:
    return bool(re.search(r":|[^\W\d]", re.sub("to|到|至", "", times))) and not is_decade(times)


def _cuts(text: str) -> Iterator[tuple[int, int]]:
    """What lies between two items."""
    folded, masked = fold(text), mask_nested(text)
    if re.fullmatch(r'"_*"(?:, ?"_*")+,?', masked):
        yield from (match.span() for match in re.finditer(",", masked))
    yield from (match.span() for match in re.finditer(r"\|", masked))
    skip, key = key_of(text)
    first = skip + (key.text.start or 0) if key else skip + 1

    def before(place: int) -> tuple[int, int]:
        return place - len(re.search(r"[,;]? ?$", folded[max(0, place - 2) : place])[0]), place  # type: ignore[index]

    for match in _ENCLOSED_KEY.finditer(folded):
        times = match["times"] or match["round"]
        if masked[match.start()] == "_" or (times and not _has_unit(times)):
            continue
        if match.start() >= first and not re.search(rf"{SCENE_WORD} ?[0-9]+\] ?$", folded[: match.start()][-20:], re.I):
            yield before(match.start())
        if (match["opens"] or match["round"]) and (inside := re.compile("_+.").match(masked, match.start() + 1)):
            yield inside.end(), inside.end()
    for match in _NEXT_KEY.finditer(folded, first) if key else ():
        start = match.start("quoted") if match["quoted"] else match.start()
        if "_" in masked[start - 1 : start + 1] or (folded[start - 2].isdigit() and folded[start - 1] in ",."):
            continue
        if times := match["bare"] or match["range"]:
            is_length = re.fullmatch(r"[0-9]+ ?m", times) and "m" not in folded[skip:first]  # "100m: final stretch"
            if is_length or not _has_unit(times) or _LEADS_TO_TEXT.search(folded[max(0, start - 8) : start]):
                continue
        yield before(start)


def _pieces(text: str) -> Iterator[tuple[str, str]]:
    """(what comes before it, the piece)"""
    if re.match(r"""\{ ?(?:["']|[0-9]+ ?:)|\[ ?"(?![0-9])""", fold(text)):  # a JSON object or list, or its first line
        text = text[1:]
    if any(text.count(closer) > text.count(opener) for opener, closer in ("{}", "[]")):
        text = re.sub(r"""(?<=["'”]),? ?[}\]],?$""", "", text)
    position, between = 0, ""
    for start, stop in [*sorted(_cuts(text)), (len(text), len(text))]:
        piece = text[position:start].strip()
        if piece and not (position and re.fullmatch("[.,;]+", piece)):
            yield between, piece
            between = " "
        between = between and ("|" if "|" in fold(text[start:stop]) else between)
        position = max(position, stop)


def _unquote(text: str) -> str:
    """A prompt without the quotes, or the quotes and comma, that another format put around it."""
    text = text.strip()
    folded = fold(text)
    match = re.fullmatch(r""""((?:\\.|[^"\\])*)" ?[,;]?|'((?:\\.|[^'\\]|\b'\b)*)' ?[,;]?""", folded)
    if not match:
        return text
    return re.sub(r"""\\(["'\\])""", r"\1", text[slice(*match.span(match.lastindex or 0))]).strip()


def items(lines: Iterable[tuple[Line, str]]) -> Iterator[Item]:
    above = "\n"
    for line, content in lines:
        if _NO_CONTENT.match(fold(content)):
            above = above if content.startswith(("#", "//")) else "\n\n"
            continue
        literal = _NORMAL_FORM.match(content)
        for between, piece in [("", content)] if literal else _pieces(content):
            (bullet, skip), key = _lead(fold(piece)), key_of(piece)[1]
            if piece.startswith("##") and len(piece) > MAX_HEADING and not key:
                bullet = skip = 0
            whole = piece[skip:]
            if not key and re.match(r'[\[{ ]*"[^"]{1,30}" ?: ?["0-9]', fold(whole)):
                raise ScriptError(line, 'names and formulas are not read as times. Write each prompt as "5s: a fox".')
            text = whole[key.text] if key else whole
            if whole or skip > bullet:
                text = text if literal else _unquote(text)
                yield Item(line, piece, whole, key, text, between or above, piece[:bullet].strip(), skip > bullet)
        above = "\n"
