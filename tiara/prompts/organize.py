"""The split by a language model: the instruction, and the check that an answer is faithful."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

from .lines import ScriptError
from .prompt import Part, Prompt
from .reader import Entry, read
from .split import UNSPACED, has_separator, parts_of, prompt_of, split_sentence, write_prompt

MEANINGS = {
    "subject": "who or what is shown, with its description",
    "action": "what the subject does, with any object and direction",
    "place": "where it happens",
    "time": "when it happens",
    "quality": "style, camera and picture quality",
}
_EXAMPLES = (
    "At dawn, a young rider in a green coat gallops across a meadow, film grain, 35mm",
    "two otters are sharing a clam on a rock",
    "a glass teapot in the evening, watercolor",
    "In a crowded market, a baker slicing bread",
)


def rules(names: Sequence[str]) -> str:
    parts = "\n".join(f"- {name}: {MEANINGS[name]}" if name in MEANINGS else f"- {name}" for name in names)
    return (
        f"Sort the words of a video prompt into these {len(names)} parts, in this order:\n{parts}\n"
        'Write the parts on one line with " $ " between them, and leave a part empty if the prompt does not have it. '
        "Copy the words exactly and use each word once. Do not add, drop, translate or correct anything."
    )


def examples(names: Sequence[str]) -> list[tuple[str, str]]:
    prompts = [Prompt.of(split_sentence(text, names)) for text in _EXAMPLES]
    return [(prompt.text, " ".join(" $ ".join(map(prompt.component, names)).split())) for prompt in prompts]


def instruction(entries: Sequence[Entry], names: Sequence[str]) -> str:
    """One request for the whole script, for any chat model."""
    shown = "\n".join(f"{prompt}\n-> {answer}" for prompt, answer in examples(names))
    prompts = "\n".join(f"{number}. {' '.join(entry.text.split())}" for number, entry in enumerate(entries, 1))
    return (
        f"{rules(names)}\n\nExamples:\n{shown}\n\n"
        f"Answer with one numbered line for each of the {len(entries)} prompts below, and nothing else.\n{prompts}"
    )


def _words(text: str) -> list[str]:
    """Scripts written without spaces count by character."""
    return re.findall(
        r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+|[(){}|\U0001f000-\U0001faff]", text.casefold()
    )


def _in_typed_order(text: str, answer: Sequence[Part]) -> list[Part]:
    """The prompt as it was typed, with each word under the name that the answer gives it."""
    units = re.findall(rf"\s*(?:[{UNSPACED}]|[^\s{UNSPACED}]+)", text)
    typed = [(index, word) for index, unit in enumerate(units) for word in _words(unit)]
    given = [(part.component, word) for part in answer for word in _words(part.text)]
    names: dict[int, str] = {}
    while typed:  # the longest stretches that agree come first, so that each "the" goes with its own noun
        matcher = SequenceMatcher(None, [word for _, word in typed], [word for _, word in given], autojunk=False)
        here, there, size = matcher.find_longest_match()
        for (index, _), (name, _) in zip(typed[here : here + size], given[there : there + size], strict=True):
            names.setdefault(index, name)
        del typed[here : here + size], given[there : there + size]
    parts, name = [], answer[0].component
    for index, unit in enumerate(units):
        name = names.get(index, name)
        parts.append(Part(name, unit))
    return list(Prompt.of(parts).parts)


def accept(answer: str, entry: Entry, names: Sequence[str], notices: list[str]) -> list[Part]:
    """The answer's components if it has just the prompt's words. If not, the built-in split and a notice."""
    own = parts_of(entry, names)
    if has_separator(entry.text, names) or not entry.text:
        return own
    try:
        parts = parts_of(Entry(entry.line, " ".join(answer.split())), names)
    except ScriptError:
        parts = []
    text = Prompt.of(own).text
    asked, given = Counter(_words(text)), Counter(word for part in parts for word in _words(part.text))
    changes = [
        f"{verb} {', '.join(list(words)[:8])}"
        for verb, words in (("dropped", asked - given), ("invented", given - asked))
        if words
    ]
    if not (parts and has_separator(answer, names)):
        changes = [f"did not answer with {len(names)} parts"]
    if changes:
        notices.append(
            f"{entry.line}: the language model {' and '.join(changes)}, so its answer was rejected and the built-in split is used."
        )
    return own if changes else _in_typed_order(text, parts)


def adopt(answer: str, entries: Sequence[Entry], names: Sequence[str], notices: list[str]) -> list[list[Part]]:
    """Checks a reply to `instruction`. Lines without a separator are the model's own remarks."""
    lines = [
        line.replace("-> ", "", 1)
        for line in answer.rpartition("</think>")[2].splitlines()
        if has_separator(line, names)
    ]
    if len(lines) != len(entries):
        raise ValueError(
            f"The language model split {len(lines)} prompts, but the script has {len(entries)}. "
            "Let it write more tokens, try a larger model, or disconnect the organized input."
        )
    texts = [read(line)[0][0].text for line in lines]
    return [accept(text, entry, names, notices) for text, entry in zip(texts, entries, strict=True)]


def write_script(entries: Sequence[Entry], parts: Sequence[Sequence[Part]], names: Sequence[str]) -> str:
    """The script again, in components. Times stay as they were typed, and each prompt on its line if it can."""
    lines: list[str] = []
    for entry, own in zip(entries, parts, strict=True):
        key = "-".join(str(time) for time in (entry.start, entry.end) if time)
        lines += [""] * (entry.line.number - 1 - len(lines))
        lines.append((f"{key}: " if key else "") + write_prompt(prompt_of(entry, own), names))
    return "\n".join(lines)
