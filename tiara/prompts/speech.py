"""The lines of dialogue in a prompt, so that a model with sound says each of them once."""

import re
from collections.abc import Sequence

from .keys import fold

WORDS_PER_SECOND = 2.5
CHARACTERS_PER_WORD = 1.8  # in Chinese and Japanese

_SAYS = (
    r"\b(?:sa(?:ys?|id|ying)|(?:ask|whisper|shout|exclaim|mutter|murmur|yell|scream|answer|respond|sing|speak|tell|add|chant)"
    r"(?:s|ed|ing)?|calls|(?:repl|cr)(?:ies|ied|ying)|(?:announc|declar|narrat|continu)(?:es|ed|ing)|voice(?:-?over)?|dialogue)\b"
    r"|[说問问喊叫唱答]道?"
)
_WRITTEN = re.compile(
    r"\b(?:sign|title|text|caption|card|label|logo|banner|poster|screen|letter(?:s|ing)?|words?|read(?:s|ing))\b|[写寫]着",
    re.I,
)
_LINE = re.compile(
    r"""<d>(?P<tagged>.{0,5000}?)</d>|^\W{0,3}(?:speech|dialogue|voice-?over|narration)[*_\]]* ?:(?P<field>.+)"""
    r"""|"(?P<double>[^"\n]+)"|(?<![a-z0-9])'(?P<single>(?:[^'\n]|(?<=[a-z])'(?=[a-z])){1,2000})'(?![a-z0-9])""",
    re.I | re.M,
)
_BEFORE = re.compile(
    rf"(?:,? ?\b(?:and|then|as|while)\b (?:he |she |they |then )?|, ?|并)?(?:\w+ly )?(?:{_SAYS})", re.I
)
_AFTER = re.compile(rf"""[, ]*(?:[\w-]+ ){{0,4}}?(?:{_SAYS})(?: \w+ly)?(?![^.!?]*["'])""", re.I)
_SENTENCE_END = re.compile(r"[.!?](?![0-9])|\n")


def _spoken(folded: str) -> list[tuple[int, int, str]]:
    """Each line of dialogue: the stretch that includes its "she says", and its words. Signs and titles are left out."""
    found, position = [], 0
    for match in _LINE.finditer(folded):
        start, stop = match.span()
        ends = [end.end() for end in _SENTENCE_END.finditer(folded, position, start)]
        opening = ends[-1] if ends else position
        words, lead, position = match[match.lastgroup or 0], folded[opening:start], stop
        says, tag = _BEFORE.search(lead), _AFTER.match(folded, stop, stop + 80)
        is_marked = match["tagged"] or match["field"]
        is_sentence = match["double"] and (re.search(r"[.!?,…]$", words) or lead.rstrip().endswith(":"))
        if is_marked or (not _WRITTEN.search(lead[-40:]) and (says or is_sentence)):
            position = tag.end() if tag and not says and not is_marked else stop
            speaker = re.fullmatch(r" ?\w+(?: \w+)?: ?", lead)
            found.append((opening + says.start() if says else opening if speaker else start, position, words))
    return found


def seconds_spoken(text: str) -> float:
    """About how long the prompt's dialogue takes; 0 if it has none."""
    words = " ".join(line for _, _, line in _spoken(fold(text)))
    characters = len(re.findall(r"[\u3040-\u9fff]", words))
    return (
        len(re.findall(r"[^\s\u3000-\u9fff]*[^\W\u3000-\u9fff]\S*", words)) + characters / CHARACTERS_PER_WORD
    ) / WORDS_PER_SECOND


def without_speech(text: str) -> str:
    folded = fold(text)
    for start, stop, _ in reversed(_spoken(folded)):
        before, after = text[:start].rstrip(" "), text[stop:]
        rest = _SENTENCE_END.split(fold(before))[-1].strip()
        if re.fullmatch("(?:s?he|they|i|we|[他她它我]们?)?", rest, re.I):  # nothing is left of the sentence
            before, after = before[: len(before) - len(rest)].rstrip(" "), re.sub(r"^[.,。，]", "", after)
        elif re.search(r"[.!?](?:</d>|\W*)$", folded[start:stop]) and not re.match(r"[.,;]", fold(after)):
            before += "。" if before[-1] > "\u3000" else "."
        text = before + after
    return text.strip()


def window_for(scene: range, needed: float, windows: Sequence[range]) -> tuple[int, int]:
    """The first window with enough of the scene for its dialogue, or else the one with most; and how much it has."""
    rooms = [max(0, min(scene.stop, own.stop) - max(scene.start, own.start)) for own in windows]
    chosen = max(range(len(rooms)), key=lambda index: min(rooms[index], needed))
    return chosen, rooms[chosen]
