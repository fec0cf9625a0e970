"""Who is in each scene of a script."""

import re
from collections import deque

from .inline import Characters
from .lines import contents
from .reader import MAX_EXPANDED
from .script import Script

MAX_CHARACTERS = 100  # that are looked for
_ARTICLES = {"a", "an", "the", "same"}


def characters(script: Script) -> list[list[str]]:
    """For each scene, the @names whose descriptions it holds."""
    defined = Characters(MAX_EXPANDED)
    deque(defined.without_definitions(contents(script.typed, [])), maxlen=0)

    def bare(text: str) -> str:
        return re.sub(r"\$\w+:|[\s$]", "", text)

    longest_first = sorted(((bare(text), name) for name, text in defined.texts.items()), key=lambda own: -len(own[0]))
    found: list[list[str]] = []
    for prompt in script.prompts:
        text = bare(prompt.text)
        found.append([])
        for description, name in longest_first[:MAX_CHARACTERS]:
            if description and description in text:
                text = text.replace(description, " ")
                found[-1].append(name)
    return [sorted(names, key=list(defined.texts).index) for names in found]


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
