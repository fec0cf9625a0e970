"""Aligns and encodes a script with any of the host's text encoders."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import chain, takewhile
from typing import Any

import comfy.model_management
import torch

from ...prompts import align
from ...prompts.schedule import Mix
from ...prompts.script import Script
from ..models.text import Conditioning
from ..patching.blend import Prompts
from ..report import HostChanged

MAX_TOKENS = 8192

Token = tuple[Any, float]  # an id or an embedding, and its weight
Tokens = dict[str, list[list[Token]]]  # by encoder, in chunks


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
        if len(tokens) > MAX_TOKENS:
            raise ValueError(
                f"The aligned prompts have {len(tokens):,} tokens; the limit is {MAX_TOKENS:,}. Shorten the longest components."
            )
        shell = self.shell(len(tokens))
        chunks = [[token[:2] for token in chunk] for chunk in shell]
        for (row, column), token in zip(self._places(shell), tokens, strict=True):
            chunks[row][column] = token
        return chunks


def encode_script(clip: Any, script: Script, padding: str) -> tuple[Prompts, dict[str, list[align.Row]]]:
    """The encoded prompts, and a token table for each of the encoders."""
    if clip is None:
        raise ValueError("There is no text encoder on the clip input. Load one with Load CLIP.")
    whole: list[Tokens] = [clip.tokenize(" ".join(filter(None, parts))) for parts in script.prompts]
    aligned = [dict(tokens) for tokens in whole]  # streams that only some prompts have stay as they are
    tables = {}
    for name in clip.tokenize("a"):
        stream = _Stream(clip, name)
        parts = [stream.components(prompt) for prompt in script.prompts]
        padded = align.align(parts, padding, stream.neutral)
        for tokens, components in zip(aligned, padded, strict=True):
            tokens[name] = stream.wrap(list(chain(*components)))
        tables[name] = align.table_rows(script.components, script.prompts, parts, padded)

    conditionings = []
    for tokens, unpadded in zip(aligned, whole, strict=True):
        comfy.model_management.throw_exception_if_processing_interrupted()
        conditioning = clip.encode_from_tokens_scheduled(tokens)
        if any(len(tokens[name]) > len(unpadded[name]) for name in tokens):
            # CLIP pools its first chunk only, and the padding has pushed words out of it.
            conditioning[0][1]["pooled_output"] = clip.encode_from_tokens(unpadded, return_pooled=True)[1]
        conditionings.append(conditioning)
    encode_mix = None if padding == "none" else partial(_encode_mix, clip, aligned)
    return Prompts(script.holds, conditionings, encode_mix), tables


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
