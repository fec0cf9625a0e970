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
class Directions:
    """What a scene's flags ask of the sampler."""

    cut: bool = False
    seed: int | None = None
    picture: int | None = None  # counts from 0
    loras: tuple[tuple[str, float], ...] = ()

    def __bool__(self) -> bool:
        return self != Directions()

    def __str__(self) -> str:
        """As they follow a prompt."""
        flags = [f" <lora:{name}:{strength!r}>" for name, strength in self.loras] + [" --cut"] * self.cut
        flags += [] if self.seed is None else [f" --seed {self.seed}"]
        return "".join(flags + ([] if self.picture is None else [f" --picture {self.picture + 1}"]))


@dataclass(frozen=True)
class Prompt:
    parts: tuple[Part, ...]
    negative: str = ""
    directions: Directions = Directions()

    @classmethod
    def of(cls, parts: Sequence[Part]) -> "Prompt":
        """Joins neighbours of one component."""
        runs = groupby((part for part in parts if part.text), lambda part: part.component)
        return cls(tuple(Part(name, "".join(part.text for part in run)) for name, run in runs))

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
