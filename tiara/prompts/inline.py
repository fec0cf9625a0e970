"""What a script's text holds besides the prompt: `@characters`, negative prompts and tags."""

import re
from collections.abc import Iterable, Iterator

from .keys import fold
from .lines import Line, ScriptError

LINE_BREAK = "␤"  # lets a prompt of several lines be written on one

_DEFINITION = re.compile(r"@(\w{1,40}) ?= ?")
_NAME = re.compile(r"(?<![A-Za-z0-9_.])@(\w{1,80})")
_NEGATIVE = re.compile(
    r"(?:(?<![\w-])--neg\b:?|(?<!\w)[*_\[]*(?:negative prompts?|[负反][面向]提示词)[*_\]]* ?:[*_]*|^[*_\[]*negative[*_\]]* ?:[*_]*)"
    r"\s*(?P<text>(?:.|(?<=,)\n)*?)(?= --[a-z]|(?<!,)$|\n\n|\Z)",
    re.I | re.M,
)
_LORA = re.compile(r" ?<(?:lora|lyco|hypernet):[^>]{0,300}>", re.I)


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


def without_flags(text: str, line: Line, notices: list[str]) -> tuple[str, str]:
    """The prompt, and what it adds to the negative prompt."""
    if found := _LORA.search(text):
        notices.append(f"{line}: {found[0].strip()[:80]} was dropped, and no LoRA was loaded. Use a Load LoRA node.")
        text = _LORA.sub("", text)
    kept, negatives, position = [], [], 0
    for match in _NEGATIVE.finditer(fold(text)):
        kept.append(text[position : match.start()].rstrip())
        negatives.append(" ".join(text[slice(*match.span("text"))].split()))
        position = match.end()
    prompt = "".join([*kept, text[position:]]).replace(LINE_BREAK, "\n")
    return prompt.strip(), ", ".join(filter(None, negatives))
