"""The time key at the start of a script line: `5s:`, `[0-5s]`, `"48":`, `0:05`, `Scene 2 (5 to 10 seconds):`."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

# Other keyboards' punctuation, mapped one character to one. Structure is matched on the folded line,
# and text is cut from the original at the same offsets.
_FOLD = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "“”„«»「」‘’–—−‐‑―→〜【】。、•·", '"""""""' + "''" + "--------" + "[]" + ".," + "**"
)

_SECONDS = {
    "ms": Fraction(1, 1000),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds", "秒", "秒钟", "초", "сек"], Fraction(1)),
    **dict.fromkeys("sek sekunde sekunden seg segundo segundos seconde secondes secondi".split(), Fraction(1)),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes", "分", "分钟"], Fraction(60)),
    **dict.fromkeys(["h", "hour", "hours"], Fraction(3600)),
}
_FRAMES = ["f", "frame", "frames", "帧"]

_NUMBER = r"(?:[0-9]{1,12}(?:[.,][0-9]{1,12})?|\.[0-9]{1,12})"
_UNIT = "(?:" + "|".join(sorted([*_SECONDS, *_FRAMES], key=len, reverse=True)) + ")(?![a-z])"
_CLOCK = r"[0-9]{1,3}(?::[0-5][0-9]){1,2}(?::[0-9]{2}|[.,][0-9]{1,3})?(?![0-9])"
TIME = rf"(?:{_CLOCK}|(?:{_NUMBER} ?{_UNIT})(?: ?{_NUMBER} ?{_UNIT}){{0,2}}|{_NUMBER})"
_TO = r" ?(?:--?>|--?|~|\.\.\.?|to|until|到|至) ?第?"
SPAN = rf"{TIME}(?:{_TO}{TIME})?"
SCENE_WORD = "(?:scene|shot|prompt|part|segment|clip|chapter|beat|cut|镜头|场景|分镜)"

# Bullets, list numbers, headings and quotation marks of Markdown.
DECOR = re.compile(
    r"(?:(?:[-*+>]|#{2,6}|\(?[0-9]{1,4}\)|[0-9]{1,4}\.|[0-9]{1,3} -(?= [^0-9]))(?: |$)|[0-9]{1,4}[.,)](?=[^\0-\x7f]))*"
)
LABEL = re.compile(
    rf"[*_]{{0,3}}(?:{SCENE_WORD} ?#?[0-9]{{1,4}}(?![0-9a-z]|[.:][0-9])[*_]{{0,3}} ?(?:[:.,-]|(?=[(\[]|$))"
    rf"|\[{SCENE_WORD} ?[0-9]{{1,4}}\]:?)[*_]{{0,3}} ?",
    re.I,
)
_KEY = re.compile(
    r"""[*_`]{0,3}(?P<open>[\[("'])? ?(?:(?P<at>at|from|time:|t ?=) ?|第)?(?:(?P<unit>frames?|seconds?) )?"""
    rf"(?P<start>{TIME})(?:{_TO}(?:(?P<end>{TIME})|(?:the )?end\b))?"
    r"(?: (?:align|line|position|size|vertical):\S+)*"  # WebVTT's cue settings
    r""" ?(?P<close>[\])"'])?[*_`]{0,3} ?"""
    r"(?P<mark>:(?![0-9])|(?<![0-9]):|=>?|--?>|-(?= |$)|;|,(?![0-9]))?(?:[*_]{1,3}(?= |$))? ?",
    re.I,
)

_TITLED = re.compile(
    rf"""[*_]*(?P<title>[^(\["]{{1,60}}?) ?(?P<times>[(\[]{SPAN}[)\]])[*_]{{0,3}} ?(?::|-+>?(?= ))(?:[*_]{{1,3}})? ?""",
    re.I,
)
_INTRODUCED = re.compile(  # "Opening, 0-4s:" and "Then at 5s:"
    rf"[*_]*(?P<title>[^\W\d]+(?: [^\W\d]+)?)(?:[, -]{{1,3}}(?=(?:{TIME}){_TO}{TIME})|,? at )(?P<times>{SPAN})[*_]*:(?![0-9])[*_]* ?",
    re.I,
)
_STRAY = re.compile(
    rf"(?<![a-z0-9.:$])(?:{_CLOCK}(?! ?[ap]\.?m\b)|{_NUMBER}(?: ?(?:s|secs?|seconds?|frames?)(?![a-z'-])| ?秒|[fm](?=:)))",
    re.I,
)
_AGE = re.compile(r"\b(?:his|her|their|early|mid|late)[ -]$", re.I)
_DECADES = re.compile(r"(?:[12][0-9]{2}|(?<![0-9])[5-9])0s ?- ?[0-9]+0s")  # "a diner (50s-60s)"


def fold(text: str) -> str:
    return text.translate(_FOLD)


@dataclass(frozen=True)
class Time:
    value: Fraction
    unit: Literal["s", "f", ""]  # empty if the key does not say
    frames: int = 0  # after the seconds, in a timecode

    def frame(self, fps: float) -> int:
        return round(self.value * Fraction(fps) if self.unit == "s" else self.value) + self.frames

    def __str__(self) -> str:
        return f"{float(self.value):.6f}".rstrip("0").rstrip(".") + self.unit + f"{self.frames}f" * bool(self.frames)


@dataclass(frozen=True)
class Key:
    start: Time
    end: Time | None
    text: slice  # the rest of the line
    certain: bool  # False if nothing sets it off from the text, so that it may be text: "80s synthwave"
    title: str = ""  # what stood before the time


def _time(text: str, unit: str) -> Time:
    text = text.lower().replace(",", ".")
    if text.count(":") == 3:
        clock, _, frames = text.rpartition(":")
        return replace(_time(clock, unit), frames=int(frames))
    if ":" in text:
        return Time(sum((Fraction(part) * 60**i for i, part in enumerate(reversed(text.split(":")))), Fraction()), "s")
    terms = [(Fraction(number), name or unit) for number, name in re.findall(rf"({_NUMBER}) ?({_UNIT})?", text)]
    if terms[0][1] in _SECONDS:
        seconds = sum((number * _SECONDS.get(name, 0) for number, name in terms), Fraction())
        return Time(seconds, "s", round(sum(number for number, name in terms if name in _FRAMES)))
    return Time(terms[0][0], "f" if terms[0][1] else "")


def read_key(line: str, is_title: bool = False) -> Key | None:
    """`line` is folded, with single spaces and without decoration.

    A time in brackets may also follow a title. A range in brackets may end the line, and in a title any time may.
    """
    if key := _leading_key(line):
        return key
    titled = _TITLED.match(line) or _INTRODUCED.match(line)
    if titled and (key := _bracketed(f"({titled['times'].strip('()[]')})")):
        return replace(key, text=slice(titled.end(), None), title=titled["title"])
    last = re.search(r" ?([(\[][^(\[]{3,60})$", line)
    if last and (key := _bracketed(last[1])) and (key.end or is_title):
        return replace(key, text=slice(last.start()))
    return None


def _bracketed(text: str) -> Key | None:
    key = _leading_key(text)
    is_text = _DECADES.search(text) or re.search(r"[0-9] ?m\W*$", text) or is_decade(text[1:-1])  # "a sprint (100m)"
    return key if key and key.start.unit and not text[key.text] and not is_text else None


def _leading_key(line: str) -> Key | None:
    match = _KEY.match(line)
    if not match:
        return None
    opened, closed, mark = match["open"], match["close"], match["mark"]
    rest = line[match.end() :]
    text = slice(match.end(), None)
    if opened and not closed:  # [0s-2s: a fox]
        closer = {"[": "]", "(": ")"}.get(opened, opened)
        if not (mark and line.rstrip(",;").endswith(closer)):
            return None
        text = slice(match.end(), len(line.rstrip(",;")) - 1)
    elif closed and not opened:
        return None
    quoted = opened in ('"', "'")
    unit = (match["unit"] or "").lower()
    if match["end"] and not unit and (named := re.search(rf"{_UNIT}$", match["end"].lower())):
        unit = named[0]  # 0-5s
    start = _time(match["start"], unit)
    if mark in (",", ";"):  # not "At 6:30, the sun rises", "1990s, grainy" or "5 frames, drawn"
        is_seconds = start.unit == "s" and not re.match(r"[1-9].*:|[0-9]+ ?[mh]$", match["start"], re.I)
        if not is_seconds or is_decade(match["start"]) or not (match["at"] or match["end"] or mark == ";" or closed):
            return None
    if quoted and closed and rest[:1] in ('"', "'"):
        mark = mark or ":"
    if not start.unit and mark and (quoted or rest[:1] in ('"', "'")):  # FizzNodes and Deforum count frames
        start = Time(start.value, "f")
    end = _time(match["end"], unit or start.unit) if match["end"] else None

    certain = bool(mark or (closed and not quoted) or not rest)
    if not start.unit and not (mark in (":", "=") or (closed and not quoted) or not rest):
        return None  # "2-3 people", "3 - 4 dogs"
    if not certain and (quoted or line[match.end() - 1] != " " or is_decade(match["start"])):
        return None
    return Key(start, end, text, certain)


def is_decade(text: str) -> bool:
    return bool(re.fullmatch(r"[12][0-9]{2}0s", text))


def stray_time(text: str) -> str | None:
    """The first thing in a folded prompt that looks like a time. Decades and ages do not."""
    for match in _STRAY.finditer(text):
        is_decade_or_age = re.fullmatch(r"(?:[12][0-9]{2}|[5-9])0s", match[0]) or _AGE.search(
            text[max(0, match.start() - 7) : match.start()]
        )
        if not is_decade_or_age:
            return match[0]
    return None
