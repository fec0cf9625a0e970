"""Reads a list of prompts as a text editor or a spreadsheet saves it."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..tiara.prompts.script import parse

HEADINGS = ("prompt", "prompts")


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{path.name}: Line {line} is not UTF-8 text. Save the file again: in Notepad with the encoding UTF-8, or "
            'in Excel as "CSV UTF-8".'
        ) from None


def _cells(path: Path) -> Iterator[tuple[int, str]]:
    """Each row's line number and text. A line that only begins with a quotation is no quoted cell, and keeps it."""
    text, number = _text(path), 1
    separators = ",\t" if path.suffix.lower() == ".csv" else "\t"
    row = r'(?:"(?P<quoted>(?:[^"]|"")*)"[,; \t]*|(?P<plain>.*))(?:\n|\Z)'
    for match in re.finditer(row, text):
        if match["quoted"] is not None:
            yield number, match["quoted"].replace('""', '"').strip()
        elif not (plain := match["plain"].strip().rstrip(separators + ";")).startswith("#"):
            if set(separators) & set(plain):
                raise ValueError(
                    f"{path.name}: Line {number} has more than one column. Keep only the prompts, in the first column, "
                    "or save them as a .txt file with no tabs."
                )
            yield number, plain
        number += match[0].count("\n")


def read_prompts(path: Path) -> list[str]:
    """One for each video. All are checked now, since a mistake on the last line should not wait for hours."""
    prompts: list[str] = []
    for number, prompt in _cells(path):
        if (
            not prompt
            or (prompt.startswith("#") and "\n" not in prompt)
            or (not prompts and prompt.lower() in HEADINGS)
        ):
            continue
        try:
            parse("\n" * (number - 1) + prompt, 16)  # so that its lines have the file's numbers
        except ValueError as error:
            raise ValueError(f"{path.name}: {error}") from None
        prompts.append(prompt)
    return prompts
