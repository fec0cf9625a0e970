"""A script's lines, without the wrapping of chat answers, subtitles and tables."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from .keys import LABEL, fold, read_key

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u2060\u200e\u200f"))
_CLOSERS = {"(": ")", "{": "}", "[": "]", '"': '"'}
_TABLE_RULE = re.compile(r"(?=.*--)(?=.*\|)[-|: ]+$")
_CUE_TIMES = re.compile(r"[0-9:.,]+ ?-->")
_CUE_MARKUP = re.compile(r"</?(?:[ibucv]|font|lang|ruby|rt)(?:[ .][^>]{0,100})?>|\{\\an[0-9]\}", re.I)


@dataclass(frozen=True)
class Line:
    number: int
    text: str

    def __str__(self) -> str:
        return f"Line {self.number} ({self.text if len(self.text) <= 120 else self.text[:119] + '…'})"


class ScriptError(ValueError):
    def __init__(self, line: Line, problem: str) -> None:
        super().__init__(f"{line}: {problem}")
        self.line = line


def mask_nested(text: str) -> str:
    """Folded `text` with all that is inside brackets or double quotes blanked out."""
    folded = fold(text)
    stack: list[tuple[str, int]] = []
    spans: list[tuple[int, int]] = []
    for match in re.finditer(r'\\.|[(){}\[\]"]', folded):
        if stack and match[0] == stack[-1][0]:
            start = stack.pop()[1]
            while spans and spans[-1][0] > start:
                spans.pop()
            spans.append((start, match.start()))
        elif match[0] in _CLOSERS:
            stack.append((_CLOSERS[match[0]], match.end()))
    masked = list(folded)
    for start, stop in spans:
        masked[start:stop] = "_" * (stop - start)
    return "".join(masked)


def contents(script: str, notices: list[str]) -> Iterator[tuple[Line, str]]:
    """Each line, and what it says in a script's own terms."""
    lines = _answer(script, notices)
    if any(_CUE_TIMES.match(line.text) for line in lines):
        return _subtitles(lines)
    return _tables(lines)


def _answer(script: str, notices: list[str]) -> list[Line]:
    """The lines that belong to the script, without a chat assistant's thoughts and remarks around it."""
    thoughts, found, answer = script.translate(_INVISIBLE).rpartition("</think>")
    script = "\n" * (len(re.findall(r"\r\n?|\n", thoughts)) if found else 0) + answer
    lines = [
        Line(number, " ".join(text.split()))
        for number, text in enumerate(re.split(r"\r\n?|[\n\u2028\u2029]", script), 1)
    ]
    fences = [index for index, line in enumerate(lines) if re.fullmatch(r"(```|~~~)+ ?\w*", line.text)]
    if len(fences) < 2:
        return [line for index, line in enumerate(lines) if index not in fences]
    inside = [lines[first + 1 : last] for first, last in zip(fences[::2], [*fences[1::2], len(lines)], strict=False)]
    kept = {line.number for block in inside for line in block} | {index + 1 for index in fences}
    remarks = [line for line in lines if line.text and line.number not in kept]
    if remarks:
        notices.append(f"{remarks[0]} and any other text outside the code fence were left out.")
    return [line for block in inside for line in block]


def _with_next(lines: list[Line]) -> Iterator[tuple[Line, str]]:
    return zip(lines, [*(line.text for line in lines[1:]), ""], strict=False)


def _subtitles(lines: list[Line]) -> Iterator[tuple[Line, str]]:
    """SRT and WebVTT. A cue may have a name on the line before its times."""
    in_header, before = False, ""
    for line, after in _with_next(lines):
        is_times = bool(_CUE_TIMES.match(line.text))
        opens_header = not before and re.match(r"(?:WEBVTT|NOTE|STYLE|REGION)\b", line.text)
        in_header = bool(line.text) and not is_times and bool(in_header or opens_header)
        is_name = not is_times and _CUE_TIMES.match(after) and (not before or line.text.isdigit())
        before = line.text
        yield line, "" if in_header or is_name else re.sub(r"^[-–—] ?", "", _CUE_MARKUP.sub("", line.text).strip())


def _cells(text: str) -> list[str]:
    return [cell.strip() for cell in re.split(r"(?<!\\)\|", text.removeprefix("|").removesuffix("|"))]


def _is_time(cell: str) -> bool:
    key = read_key(fold(cell))
    return key is not None and not cell[key.text]


def _tables(lines: list[Line]) -> Iterator[tuple[Line, str]]:
    headings: list[str] = []
    for line, after in _with_next(lines):
        if "|" not in line.text:
            headings = []
            yield line, line.text
        elif _TABLE_RULE.match(after):
            headings = [cell.lower() for cell in _cells(line.text)]
        elif not _TABLE_RULE.match(line.text):
            is_row = headings or (line.text.startswith("|") and sum(map(_is_time, _cells(line.text))) == 1)
            yield line, _row(line, headings) if is_row else line.text


def _row(line: Line, headings: list[str]) -> str:
    """A table's row as one prompt. Its other columns, such as the camera's, are part of it."""
    times, texts, has_duration = [], [], False
    for cell, heading in zip(_cells(line.text), [*headings, *[""] * len(line.text)], strict=False):
        bare = cell.strip("*_` ")
        is_number = bare.isdigit() and not re.search(r"time|start|end|from|sec|frame|时间", heading)
        if is_number or LABEL.fullmatch(fold(bare)) or not bare.strip("-–— "):
            has_duration |= is_number and bool(re.search(r"duration|length|时长", heading))
        elif not _is_time(bare):
            texts.append(cell)
        elif re.search(r"duration|length|时长", heading) and not re.search("-|to", fold(bare)):
            has_duration = True
        else:
            unit = "f" if "frame" in heading else "s" if re.search(r"sec|\(s\)|秒", fold(heading)) else ""
            times.append(bare + unit if bare[-1].isdigit() and ":" not in bare else bare)
    if len(times) > 2 or (has_duration and not times):
        raise ScriptError(line, "a table needs one column of start times or ranges, such as 0s-4s. Give it one.")
    return f"{'-'.join(times)}: {', '.join(texts)}" if times else f"- {', '.join(texts)}"
