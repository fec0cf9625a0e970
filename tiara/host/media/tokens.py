"""Encodes a script with any of the host's text encoders."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate, chain, islice, pairwise, takewhile
from typing import Any

import comfy.model_management
import torch

from ...prompts import align, speech
from ...prompts.cast import first_appearances
from ...prompts.lines import ScriptError
from ...prompts.prompt import SHARED, Directions, Prompt
from ...prompts.schedule import Mix
from ...prompts.script import Script
from ..models.text import Conditioning
from ..patching.scenes import Prompts, Scene
from ..report import HostChanged
from . import loras

MAX_TOKENS = 8192

Token = tuple[Any, float]  # an id or an embedding, and its weight
Tokens = dict[str, list[list[Token]]]  # by encoder, in chunks
Tables = dict[str, list[align.Row]]  # by encoder


def _check_length(tokens: int) -> None:
    if tokens > MAX_TOKENS:
        raise ValueError(f"A prompt has {tokens:,} tokens; the limit is {MAX_TOKENS:,}. Shorten the longest.")


class _Stream:
    """One encoder of a CLIP object. The host's tokenizer does all templating, chunking and padding."""

    def __init__(self, clip: Any, name: str) -> None:
        self.clip, self.name = clip, name
        # Start, end and pad tokens have word id 0, except in tokenizers that number no words and add no such tokens.
        self.unnumbered = not any(any(token[2:]) for token in chain(*self._chunks("a")))
        self.head = self.tail = 0  # tokens of a template around the text
        first, second = self.content("a"), self.content("is")
        self.head, self.tail = (
            len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first[::step], second[::step], strict=False))))
            for step in (1, -1)
        )
        self.neutral = self.content("a,")[-1]  # a pad id in mid-text would end the prompt for CLIP and Llama
        self.shell = cache(self._shell)

    def _chunks(self, text: str) -> list[list[Any]]:
        return self.clip.tokenize(text, return_word_ids=True)[self.name]

    def _places(self, chunks: list[list[Any]]) -> list[tuple[int, int]]:
        """Where the text's own tokens are."""
        places = [
            (row, column)
            for row, chunk in enumerate(chunks)
            for column, token in enumerate(chunk)
            if self.unnumbered or token[2]
        ]
        return places[self.head : len(places) - self.tail]

    def content(self, text: str) -> list[Token]:
        chunks = self._chunks(text)
        return [chunks[row][column][:2] for row, column in self._places(chunks)]

    def counts(self, prompt: Prompt) -> list[int]:
        """The tokens of each part."""
        ends = [len(self.content(text)) for text in accumulate(part.text for part in prompt.parts)]
        _check_length(ends[-1])
        return [stop - start for start, stop in pairwise([0, *accumulate((min(end, ends[-1]) for end in ends), max)])]

    def rows(self, prompt: Prompt, counts: Sequence[int], encoded: int) -> align.Rows | None:
        """None unless each token has one of the `encoded` rows, as with T5 and CLIP."""
        chunks = self._chunks(prompt.text)
        starts = list(accumulate(map(len, chunks), initial=0))
        if starts[-1] != encoded:
            return None
        places = iter([starts[row] + column for row, column in self._places(chunks)])
        found: dict[str, list[int]] = {}
        for part, count in zip(prompt.parts, counts, strict=True):
            found.setdefault(part.component, []).extend(islice(places, count))
        return found | {align.TEMPLATE: sorted(set(range(encoded)).difference(*found.values()))}

    def components(self, parts: Sequence[str]) -> list[align.Component[Token]]:
        """All but the first words follow a space, which changes their ids in some tokenizers."""
        opening = next(index for index, part in enumerate(parts) if part)
        spaced = [self.content(f" {part}") if part else [] for part in parts]
        return [
            align.Component(self.content(parts[index]) if index == opening else again, again)
            for index, again in enumerate(spaced)
        ]

    def _shell(self, count: int) -> list[list[Any]]:
        """The chunks of some text of `count` tokens."""
        for words in (["the"], ["the", "0"]):  # the second is for tokenizers that merge across spaces
            chunks = self._chunks(" ".join((words * count)[:count]))
            if len(self._places(chunks)) == count:
                return chunks
        raise HostChanged(f"The {self.name} tokenizer does not lay out its tokens as expected")

    def wrap(self, tokens: Sequence[Token]) -> list[list[Token]]:
        _check_length(len(tokens))
        shell = self.shell(len(tokens))
        chunks = [[token[:2] for token in chunk] for chunk in shell]
        for (row, column), token in zip(self._places(shell), tokens, strict=True):
            chunks[row][column] = token
        return chunks


def _directions(script: Script, pictures: torch.Tensor | None) -> list[Directions]:
    """With each LoRA under the host's name for it."""
    count, found = 0 if pictures is None else len(pictures), []
    for hold, prompt in zip(script.holds, script.prompts, strict=True):
        own = prompt.directions
        if own.picture is not None and own.picture >= count:
            raise ScriptError(
                hold.line,
                f"there is no picture {own.picture + 1}: pictures has {count}. Connect a batch of images to it.",
            )
        found.append(replace(own, loras=tuple((loras.find(name, hold.line), strength) for name, strength in own.loras)))
    return found


def encode_script(
    clip: Any, script: Script, padding: str, negative: str = "", pictures: torch.Tensor | None = None,
    with_sound: bool = True, options: Callable[[int | None], dict[str, Any]] = lambda _: {},
) -> tuple[Prompts, Tables]:  # fmt: skip
    """`with_sound` is whether the model may speak. `options` gives the tokenizer's, for scenes that follow a picture."""
    if clip is None:
        raise ValueError("There is no text encoder on the clip input. Load one with Load CLIP.")
    directions, streams = _directions(script, pictures), [_Stream(clip, name) for name in clip.tokenize("a")]
    shown: list[int | None] = []  # the picture with which each scene's shot began
    for own in directions:
        shown.append(own.picture if own.cut or own.picture is not None or not shown else shown[-1])
    # All pictures come first, so that the VAE and the text encoder do not take turns on the card.
    by_picture = {picture: options(picture) for picture in dict.fromkeys([None, *shown])}
    padded = cache(partial(_padded, clip, streams, script, align.IN_TEXT.get(padding, padding)))

    @cache
    def encoded(text: str, picture: int | None) -> Scene:
        comfy.model_management.throw_exception_if_processing_interrupted()
        return Scene(clip.encode_from_tokens_scheduled(clip.tokenize(text, **by_picture[picture])), speech=0)

    def plain(index: int, text: str) -> Scene:
        return encoded(text, shown[index] if by_picture[shown[index]] else None)

    if padding in align.IN_TEXT:
        aligned, tables = padded()
        scenes = [_padded_scene(clip, tokens, prompt) for tokens, prompt in zip(aligned, script.prompts, strict=True)]
    else:
        scenes, tables = _as_typed(streams, script, plain, aligns=padding != "none")
    for index, prompt in enumerate(script.prompts if with_sound else ()):
        if seconds := speech.seconds_spoken(prompt.text):
            silent = plain(index, speech.without_speech(prompt.text))
            scenes[index] = replace(scenes[index], speech=seconds * script.fps, silent=silent)
    negatives = [plain(0, ", ".join(filter(None, [negative, prompt.negative]))) for prompt in script.prompts]
    encode_mix = None if padding == "none" else lambda mix: _encode_mix(clip, padded()[0], mix)
    has_negatives = any(prompt.negative for prompt in script.prompts)
    prompts = Prompts(script.holds, scenes, script.fps, padding != "blank", encode_mix, negatives, has_negatives)
    prompts = replace(prompts, directions=directions, pictures=pictures, first_appearances=first_appearances(script))
    return replace(prompts, script=script.typed), tables


def _as_typed(
    streams: Sequence[_Stream], script: Script, plain: Callable[[int, str], Scene], aligns: bool
) -> tuple[list[Scene], Tables]:
    counts = {stream: [stream.counts(prompt) for prompt in script.prompts] for stream in streams}
    scenes = [plain(index, prompt.text) for index, prompt in enumerate(script.prompts)]
    for index, prompt in enumerate(script.prompts):
        if aligns and prompt.is_split:
            rows = streams[0].rows(prompt, counts[streams[0]][index], scenes[index].conditioning[0][0].shape[1])
            scenes[index] = replace(scenes[index], rows=rows)
    tables = {
        stream.name: align.table_rows(
            [
                [(*part, count, 0) for part, count in zip(prompt.parts, own, strict=True)]
                for prompt, own in zip(script.prompts, counts[stream], strict=True)
            ]
        )
        for stream in streams
    }
    return scenes, tables


def _columns(prompt: Prompt, names: Sequence[str]) -> list[str]:
    """Shared text stays at either end, and between them the components come in their usual order."""
    before, after = (
        "".join(part.text for part in parts if part.component == SHARED).strip()
        for parts in (prompt.parts[:1], prompt.parts[1:])
    )
    return [before, *map(prompt.component, names), after]


def _padded(clip: Any, streams: Sequence[_Stream], script: Script, padding: str) -> tuple[list[Tokens], Tables]:
    """The paper's alignment: each component of each prompt is padded to the longest."""
    columns, names = (
        [_columns(prompt, script.components) for prompt in script.prompts],
        [SHARED, *script.components, SHARED],
    )
    aligned = [dict(clip.tokenize(prompt.text)) for prompt in script.prompts]  # some have more streams, which stay
    tables = {}
    for stream in streams:
        parts = [stream.components(texts) for texts in columns]
        padded = align.align(parts, padding, stream.neutral)
        for tokens, components in zip(aligned, padded, strict=True):
            tokens[stream.name] = stream.wrap(list(chain(*components)))
        tables[stream.name] = align.table_rows(
            [
                [
                    (name, text, len(part.tokens), len(result) - len(part.tokens))
                    for name, text, part, result in zip(names, *prompt, strict=True)
                    if result or name != SHARED
                ]
                for prompt in zip(columns, parts, padded, strict=True)
            ]
        )
    return aligned, tables


def _padded_scene(clip: Any, tokens: Tokens, prompt: Prompt) -> Scene:
    comfy.model_management.throw_exception_if_processing_interrupted()
    conditioning, unpadded = clip.encode_from_tokens_scheduled(tokens), clip.tokenize(prompt.text)
    if any(len(tokens[name]) > len(unpadded[name]) for name in tokens):
        # CLIP pools its first chunk only, and the padding has pushed words out of it.
        conditioning[0][1]["pooled_output"] = clip.encode_from_tokens(unpadded, return_pooled=True)[1]
    return Scene(conditioning, is_padded=True, speech=0)


def _encode_mix(clip: Any, aligned: Sequence[Tokens], mix: Mix) -> Conditioning:
    """Blends two prompts' input embeddings, and encodes the result."""
    first, second = aligned[mix.first], aligned[mix.first + 1]
    clip.load_model(first)
    blended = {**second, **first}
    for name in clip.tokenize("a"):
        encoders = clip.cond_stage_model
        table = (getattr(encoders, name, None) or getattr(encoders, f"clip_{name}")).transformer.get_input_embeddings()

        def vector(token: Any, table: Any = table) -> torch.Tensor:
            if torch.is_tensor(token):  # textual inversion
                return token.float().cpu()
            return table(torch.tensor([[token]], device=clip.patcher.load_device), out_dtype=torch.float32)[0, 0].cpu()

        def between(a: Token, b: Token) -> Token:
            weight = a[1] + (b[1] - a[1]) * mix.weight
            if isinstance(a[0], int) and isinstance(b[0], int) and a[0] == b[0]:
                return a[0], weight
            return {"type": "embedding", "data": torch.lerp(vector(a[0]), vector(b[0]), mix.weight)}, weight

        blended[name] = [list(map(between, *chunks)) for chunks in zip(first[name], second[name], strict=True)]
    return clip.encode_from_tokens_scheduled(blended)
