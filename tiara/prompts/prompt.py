"""A prompt as it was typed, with a name for each stretch of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

SHARED = "shared"  # text that all scenes have


class Part(NamedTuple):
    component: str
    text: str  # with the white space before it


@dataclass(frozen=True)
class Prompt:
    parts: tuple[Part, ...]
    negative: str = ""

    @classmethod
    def of(cls, parts: Sequence[Part], negative: str = "") -> "Prompt":
        """Joins neighbours of one component."""
        runs = groupby((part for part in parts if part.text), lambda part: part.component)
        return cls(tuple(Part(name, "".join(part.text for part in run)) for name, run in runs), negative)

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)

    @property
    def is_split(self) -> bool:
        return len({part.component for part in self.parts} - {SHARED}) > 1

    def component(self, name: str) -> str:
        """Its words alone, wherever they stand."""
        texts = [part.text.strip() for part in self.parts if part.component == name]
        return (", " if name == "quality" else " ").join(filter(None, (text.rstrip(",;. ") or text for text in texts)))
