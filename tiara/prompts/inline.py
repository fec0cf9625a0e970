"""What a script's text holds besides the prompt: `@characters`, negative prompts, flags and LoRA tags."""

import re
from collections.abc import Iterable, Iterator

from .keys import fold
from .lines import Line, ScriptError
from .prompt import Directions

LINE_BREAK = "␤"  # lets a prompt of several lines be written on one

_DEFINITION = re.compile(r"@(\w{1,40}) ?= ?")
_NAME = re.compile(r"(?<![A-Za-z0-9_.])@(\w{1,80})")
_NEGATIVE = re.compile(
    r"(?:(?<!-)--neg\b:?|(?<!\w)[*_\[]*(?:negative prompts?|[负反][面向]提示词)[*_\]]* ?:[*_]*|^[*_\[]*negative[*_\]]* ?:[*_]*)"
    r"\s*(?P<text>(?:.|(?<=,)\n)*?)(?= --[a-z]|(?<!,)$|\n\n|\Z)",
    re.I | re.M,
)
_LORA = re.compile(
    r" ?<(?P<kind>lora|lyco|hypernet):(?P<name>[^>:]{0,300})(?::(?P<strength>[^>:]{0,30}))?(?::[^>]{0,60})?>", re.I
)
_FLAG = re.compile(r"\s*(?<!-)--(?P<name>cut|seed|picture)\b(?:(?<!cut)[ =:]*(?P<value>[-+0-9][^\s,;]*))?", re.I)
_OTHER_FLAG = re.compile(r"(?<!\S)--[a-z]+", re.I)


class Characters:
    def __init__(self, limit: int) -> None:
        """`limit` is how many characters the names may add in all."""
        self.texts: dict[str, str] = {}
        self.room = limit

    def without_definitions(self, lines: Iterable[tuple[Line, str]]) -> Iterator[tuple[Line, str]]:
        for line, content in lines:
            if not (match := _DEFINITION.match(fold(content))):
                yield line, content
                continue
            name, text = match[1].casefold(), content[match.end() :]
            if name in self.texts or not text:
                raise ScriptError(line, f"@{match[1]} needs one description. Define it once, as @name = a red fox.")
            self.texts[name] = self.expand(text, line, [])

    def expand(self, text: str, line: Line, notices: list[str]) -> str:
        def described(match: re.Match[str]) -> str:
            word = match[1]
            # Chinese and Japanese go on after a name with no space.
            ends = [end for end in range(len(word), 0, -1) if end == len(word) or not word[end].isascii()]
            end = next((end for end in ends if word[:end].casefold() in self.texts), 0)
            if not end:
                advice = f"@{word} is not defined. On a line of its own, write @{word} = its description."
                if self.texts:
                    raise ScriptError(line, advice)
                notices.append(f"{line}: {advice} It goes to the model as text.")
                return match[0]
            self.room -= len(self.texts[word[:end].casefold()])
            if self.room < 0:
                raise ScriptError(line, "with the @names written out, the script is too long. Shorten them.")
            return self.texts[word[:end].casefold()] + word[end:]

        return _NAME.sub(described, text.replace("＠", "@")) if self.texts or "@" in text else text


def _loras(text: str, line: Line, notices: list[str]) -> Iterator[tuple[str, float]]:
    for match in _LORA.finditer(text):
        if match["kind"].lower() == "hypernet":
            notices.append(f"{line}: {match[0].strip()[:80]} was dropped. Video models take no hypernetworks.")
        elif not re.fullmatch(r"-?(?:[0-9]{1,2}(?:[.,][0-9]*)?|\.[0-9]+)", (match["strength"] or "1").strip()):
            raise ScriptError(line, "a LoRA's strength must be a number, as in <lora:name:0.8>.")
        else:
            yield match["name"].strip(), round(float((match["strength"] or "1").replace(",", ".")), 4)


def without_directions(text: str, line: Line, notices: list[str]) -> tuple[str, Directions]:
    loras, text, values = tuple(_loras(text, line, notices)), _LORA.sub("", text), {}
    for match in _FLAG.finditer(text):
        name, value = match["name"].lower(), (match["value"] or "").rstrip(".")
        if name in values or not (name == "cut" or re.fullmatch("[0-9]{1,19}", value)):
            raise ScriptError(
                line,
                f"write --{name} once in a scene" + f", with a whole number, as in --{name} 2" * (name != "cut") + ".",
            )
        values[name] = int(value or 0)
    if values.get("picture") == 0:
        raise ScriptError(line, "pictures count from 1. Write --picture 1 for the first.")
    picture = values["picture"] - 1 if "picture" in values else None
    return _FLAG.sub("", text), Directions("cut" in values, values.get("seed"), picture, loras)


def without_negative(text: str, line: Line, notices: list[str]) -> tuple[str, str]:
    """The prompt, and what it adds to the negative prompt."""
    kept, negatives, position = [], [], 0
    for match in _NEGATIVE.finditer(fold(text)):
        kept.append(text[position : match.start()].rstrip())
        negatives.append(" ".join(text[slice(*match.span("text"))].split()))
        position = match.end()
    prompt = "".join([*kept, text[position:]]).replace(LINE_BREAK, "\n")
    if other := _OTHER_FLAG.search(prompt):
        notices.append(
            f"{line}: {other[0]} goes to the model as text. The flags are --neg, --cut, --seed and --picture."
        )
    return prompt.strip(), ", ".join(filter(None, negatives))
