"""Reads a script as people type or paste it: its scenes, the text that they share, and its characters."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice, pairwise

from .inline import Characters, without_directions, without_negative
from .items import Item, items
from .keys import Key, Time, fold, stray_time
from .lines import Line, ScriptError, contents
from .prompt import Directions

MAX_CHARACTERS = 1_000_000
MAX_EXPANDED = 5_000_000  # characters in all prompts, with shared text and @names written out
MAX_PROMPTS = 1_000
MAX_PIECES = 20_000  # lines, and parts of lines
MAX_REPORTED = 10

# A line that starts with one of these describes the scene above it. The first kind may also describe all scenes.
_OVERALL = r"audio|music|sounds?|sfx|(?:overall_|non_diegetic_)\w+|style|mood|lighting|camera|negative(?: prompts?)?|[负反][面向]提示词|音效|音频|风格"
_FIELD = re.compile(
    rf"[*_\[]*(?:(?P<overall>{_OVERALL})|speech|dialogue|voice(?:-?over)?|narration|characters?|action|visuals?|scene|setting)"
    r"[*_\]]* ?:|(?P<flag>--(?:neg|cut|seed|picture)\b|<lora:)|##.{10}",
    re.I,
)
_GREETING = re.compile(
    r"(?:sure|certainly|of course|absolutely|okay)[!,.]|(?:here|below)(?:'s| is| are) .*\b(?:script|prompts?|storyboard|timeline)\b|[*_]*title[*_]* ?:",
    re.I,
)
_FAREWELL = re.compile(
    r"[*_]*(?:let me know|would you like|do you want|want me to|feel free|(?:i )?hope (?:this|that)|if you(?:'d)? (?:like|want|need)|enjoy\W*$)",
    re.I,
)
_NEARLY_A_KEY = re.compile(
    r"""[*_`\[("']*(?:at |from )?(?:[0-9]+(?::[0-9]+)*(?!:?[0-9])[^:;]{0,14}[:;](?![0-9])|[1-4]?[0-9]s[., ]|\w+ seconds:)""",
    re.I,
)


@dataclass(frozen=True)
class Entry:
    line: Line
    text: str
    start: Time | None = None
    end: Time | None = None
    before: str = ""  # shared by all scenes, with the white space that joins it
    after: str = ""
    negative: str = ""
    directions: Directions = Directions()


def read(script: str) -> tuple[list[Entry], list[str]]:
    """The entries in the order typed, and notices about what was left out. Either all have a start or none has."""
    if len(script) > MAX_CHARACTERS:
        raise ScriptError(Line(1, script[:40]), f"the script is longer than {MAX_CHARACTERS:,} characters. Shorten it.")
    notices: list[str] = []
    characters = Characters(MAX_EXPANDED)
    found = list(islice(items(characters.without_definitions(contents(script, notices))), MAX_PIECES + 1))
    if len(found) > MAX_PIECES:
        raise ScriptError(found[-1].line, f"the script has more than {MAX_PIECES:,} lines. Make the video in parts.")
    _settle_doubtful_keys(found)
    found = _without_remarks(_without_titles(found, notices), notices)
    if not found:
        raise ScriptError(Line(1, ""), 'the script is empty. Write a prompt, such as "0s: a fox walks in the snow".')
    notices += islice(_stray_times(found), MAX_REPORTED)
    opening, scenes = _timed_scenes(found) if any(item.key for item in found) else _untimed_scenes(found, notices)
    if len(scenes) > MAX_PROMPTS:
        raise ScriptError(
            scenes[MAX_PROMPTS][0].line, f"the script has more than {MAX_PROMPTS:,} prompts. Make the video in parts."
        )
    closing = _take_closing(scenes)

    def written(block: Sequence[Item], is_scene: bool = False) -> Entry:
        line = (block or found)[0].line
        text, directions = without_directions(characters.expand(_joined(block, is_scene), line, notices), line, notices)
        if not is_scene and replace(directions, loras=()):
            raise ScriptError(
                line, "this text is shared by all scenes, so it cannot have that flag. Move it to one scene."
            )
        text, negative = without_negative(text, line, notices)
        return Entry(line, text, negative=negative, directions=directions)

    before, after, entries, total = written(opening), written(closing), [], 0
    for scene in scenes:
        own, item = written(scene, is_scene=True), scene[0]
        if not own.text and item.typed:
            raise ScriptError(item.line, "this scene has no prompt. Write one after it, or delete the line.")
        total += sum(len(each.text) + len(each.negative) for each in (before, own, after))
        if total > MAX_EXPANDED:
            raise ScriptError(
                item.line, f"with shared text, the prompts exceed {MAX_EXPANDED:,} characters. Shorten them."
            )
        entries.append(
            replace(
                own,
                start=item.key.start if item.key else None,
                end=item.key.end if item.key else None,
                before=before.text and before.text + _space(scenes[0][0]) * bool(own.text),
                after=after.text and _space(closing[0]) + after.text,
                negative=", ".join(filter(None, [before.negative, after.negative, own.negative])),
                directions=replace(
                    own.directions, loras=before.directions.loras + after.directions.loras + own.directions.loras
                ),
            )
        )
    return entries, notices


def _space(item: Item) -> str:
    return item.before.replace("|", " ")


def _joined(block: Sequence[Item], is_scene: bool) -> str:
    """A scene's first words lose the quotes that another format put around them. Later ones may be speech."""
    parts: list[str] = []
    for item in block:
        if not parts and (is_scene or item.bullet):
            parts += filter(None, [item.text])
        else:
            parts += [_space(item), item.typed[len(item.bullet) :].strip()]
    return "".join(parts).strip()


def _settle_doubtful_keys(found: list[Item]) -> None:
    """A key that nothing sets off from its text counts only in a list of such keys that starts at zero or `0:05`."""
    first = next((item for item in found if item.key), None)
    listed = first and first.key and not first.key.certain and fold(first.whole).startswith("0")
    timed = any(item.key and item.key.certain for item in found)
    awaited = False
    for item in found:
        if item.key and not item.key.certain and (awaited or not listed):
            if timed and not awaited:
                raise ScriptError(
                    item.line,
                    "this may be a time or part of a prompt. Put a colon after a time, or join the text to the line above.",
                )
            item.key, item.text = None, item.whole
        awaited = bool(item.key and not item.text)
    nearly = [item for item in found if not item.key and _NEARLY_A_KEY.match(fold(item.whole))]
    if len(nearly) > (0 if timed else 1):
        raise ScriptError(
            nearly[0].line, 'this starts like a time that is not read. Write it as "5s: a fox", or start with a word.'
        )


def _without_titles(found: list[Item], notices: list[str]) -> list[Item]:
    """What stands beside a time in a heading is a title, if every such heading has a prompt below it."""

    def may_be_title(item: Item) -> bool:
        is_set_off = item.is_labelled or item.typed.startswith("**")
        return item.is_heading or bool(item.key and item.key.text.start is None and is_set_off)

    def opens(item: Item) -> bool:
        return bool(item.key) or (item.is_labelled and item.is_heading)

    headings = [
        (item, below) for item, below in pairwise([*found, None]) if item and opens(item) and may_be_title(item)
    ]
    if all(below and not opens(below) for _, below in headings):
        for item, _ in headings:
            item.text = ""
    for item in found:
        if item.key and item.key.title[:1].islower():
            notices.append(f"{item.line}: the words before the time read as a title, and were left out.")
        if item.is_heading and not opens(item) and (time := stray_time(fold(item.whole))):
            notices.append(f"{item.line} is a heading, so {time} is not read. Start a line with the time and a colon.")
    return [item for item in found if opens(item) or not item.is_heading]


def _without_remarks(found: list[Item], notices: list[str]) -> list[Item]:
    """Leaves out what a chat assistant says before and after a script, and a line that only introduces it."""
    marked = [index for index, item in enumerate(found) if item.key or item.is_labelled]
    first, last = (marked[0], marked[-1]) if marked else (min(1, len(found) - 1), 0)
    kept: list[Item] = []
    for index, item in enumerate(found):
        text = fold(item.whole).rstrip("*")
        introduces = text.endswith(":") and not _FIELD.match(text) and (not kept or len(text.split()) <= 3)
        if index < first and (introduces or _GREETING.match(text)):
            if len(text.split()) > 1:
                notices.append(f"{item.line} reads as an introduction and was left out.")
        elif index > last and item.before == "\n\n" and found[index - 1].text and _FAREWELL.match(text):
            notices.append(f"{item.line} reads as a closing remark. It and all after it were left out.")
            break
        else:
            kept.append(item)
    return kept


def _stray_times(found: Iterable[Item]) -> Iterator[str]:
    for item in found:
        if time := stray_time(fold(item.text)):
            yield f"{item.line}: {time} goes to the model as text. To change the prompt at a time, start a line with it and a colon."


def _grouped(found: list[Item], opens: Sequence[bool]) -> tuple[list[Item], list[list[Item]]]:
    """What comes before the first scene, and the scenes."""
    starts = [index for index, flag in enumerate(opens) if flag] or [0]
    return found[: starts[0]], [found[start:stop] for start, stop in pairwise([*starts, len(found)])]


def _timed_scenes(found: list[Item]) -> tuple[list[Item], list[list[Item]]]:
    keyed = [(index, item.key) for index, item in enumerate(found) if item.key]
    first, zero = keyed[0][0], Key(Time(Fraction(0), "s"), None, slice(None), True)
    if first and all(key.start.value or key.start.frames for _, key in keyed):
        if labelled := [item for item in found[:first] if item.is_labelled]:
            labelled[0].key = zero  # "[Shot 1] ... [Shot 2] At 00:03.500, ..."
        elif found[first].before == " ":  # "a fox sits [1s: yawns]" begins with the shared text alone
            found.insert(first, replace(found[first], typed="", whole="", text="", key=zero))
        else:
            raise ScriptError(
                found[0].line,
                'this text has no time, and the first time is not 0. Start it with "0s:", or with # if it is a title.',
            )
    opening, scenes = _grouped(found, [bool(item.key) for item in found])
    has_labels = any(scene[0].is_labelled for scene in scenes)
    for scene in scenes:
        _check_scene(scene, has_labels)
    for (earlier, *_), (later, *_) in pairwise(scenes):
        assert earlier.key and later.key
        is_inside = later.line == earlier.line and fold(later.whole)[:1] in ("(", "[")
        if (
            is_inside
            and later.key.start.unit == earlier.key.start.unit
            and later.key.start.value < earlier.key.start.value
        ):
            raise ScriptError(
                later.line, f"{later.key.start} comes after a later time. Count all times from the video's start."
            )
    return opening, scenes


def _check_scene(scene: list[Item], has_labels: bool) -> None:
    first, *others = scene
    assert first.key
    for time in (first.key.start, first.key.end):
        if time and not time.unit and time.value:
            raise ScriptError(first.line, f"{time} could be seconds or frames. Write {time}s or {time}f.")
    for above, item in zip(scene, others, strict=False):
        is_sibling = (
            first.text and item.bullet and re.sub("[0-9]", "", item.bullet) == re.sub("[0-9]", "", first.bullet)
        )
        if (item.is_labelled and has_labels) or (item.before == "|" and above.text) or is_sibling:
            raise ScriptError(item.line, "this scene has no time, but others do. Give it one, such as 5s:.")


def _field(item: Item) -> re.Match[str] | None:
    return _FIELD.match(fold(item.whole))


def _is_overall(item: Item) -> bool:
    field = _field(item)
    return bool(field and field["overall"])


def _field_name(item: Item) -> str:
    field = _field(item)
    return re.sub(r"\W", "", field[0]).lower() if field else ""


def _untimed_scenes(found: list[Item], notices: list[str]) -> tuple[list[Item], list[list[Item]]]:
    """A scene is a labelled shot. Failing those it is a paragraph, and in a single paragraph it is a line."""
    if any(item.is_labelled for item in found):
        return _grouped(found, [item.is_labelled for item in found])
    plain = [item.before for item in found if not (_field(item) or item.bullet or "$" in fold(item.text))][1:]
    by_paragraph = {"\n", "\n\n"} <= set(plain)
    opens: list[bool] = []
    fields: set[str] = set()
    for above, item in pairwise([found[0], *found]):
        if not any(opens):
            starts = not _is_overall(item) and not (opens and above.text.endswith(":"))
        elif name := _field_name(item):
            starts = name in fields and not _is_overall(item)
        elif item.bullet or item.before != "\n" or "$" in fold(item.text):
            starts = True
        else:
            starts = not (by_paragraph or fold(above.text).rstrip("*").endswith((",", ":")))
        fields = (set() if starts else fields) | {_field_name(item)}
        opens.append(starts)
    if by_paragraph:
        notices.append("The script has blank lines, so each paragraph is one scene.")
    return _grouped(found, opens)


def _take_closing(scenes: list[list[Item]]) -> list[Item]:
    """Removes what all scenes share from the end of the last: text of a kind that no other scene has."""

    def paragraphs(scene: list[Item]) -> list[Item]:
        """Those after the first."""
        first = 1 if scene[0].text else 2
        return [item for item in scene[first:] if item.before == "\n\n" and not _field(item)]

    *others, last = scenes
    fields = {_field_name(item) for scene in others for item in scene}
    spare = paragraphs(last)[max((len(paragraphs(scene)) for scene in others), default=0) :][:1]
    for index in range(1 if last[0].text else 2, len(last)):
        item = last[index]
        is_new_field = _field_name(item) not in fields | {""} and _is_overall(item)
        if is_new_field or (spare and item is spare[0]):
            scenes[-1] = last[:index]
            return last[index:]
    return []
