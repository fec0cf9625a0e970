"""Who is in each scene of a script."""

import re

from .script import Script
from .timeline import characters

_ARTICLES = {"a", "an", "the", "same"}


def first_appearances(script: Script) -> list[int]:
    """For each scene, the earliest that has most of its @characters. A scene with none goes by its subject's words."""
    first: dict[frozenset[str], int] = {}
    found = []
    for index, (prompt, names) in enumerate(zip(script.prompts, characters(script), strict=True)):
        words = re.findall(r"\w+", prompt.component(script.components[0]).casefold())
        subject = " ".join(word for word in words if word not in _ARTICLES)
        cast = frozenset([f"@{name}" for name in names] or filter(None, [subject]))
        likeness = {scene: len(cast & other) / len(cast | other) for other, scene in first.items() if cast & other}
        found.append(max(likeness, key=likeness.__getitem__, default=index))
        first.setdefault(cast, index)
    return found
