from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from typing import Any

import torch

from ...sampling.timeline import ChunkedGrid, SoundGrid
from .adapter import Adapter
from .family import Family
from .text import FrameTexts, Text


class MiniMaxH3(Adapter):
    def self_attention(self) -> Iterable[tuple[int, Any]]:
        return enumerate(block.attn for block in self.blocks())

    def other_tokens(self) -> tuple[int | None, int | None]:
        return None, 0

    def prepare_text(self, text: Text, extras: dict[str, Any]) -> Text:
        if text.embedding.shape[1] != self.inputs["c_crossattn"].shape[1]:
            raise ValueError(
                "MiniMax H3 places the video after the text, so prompts must be equally long. Use Prompt Align with padding."
            )
        embedding = text.embedding.to(self.call.model.get_dtype_inference())
        return replace(text, embedding=self.network.preprocess_text_embeds(embedding))

    def separate_texts(self, texts: FrameTexts) -> None:
        """Repeats the text segment of the packed layout, so that every stream has the same positions."""
        self.joint_texts = texts
        payload = dict(self.inputs["minimax_payload"])
        layout = payload["layout"] = copy(payload["layout"])
        length, count = layout.signature[0], len(texts.texts)
        added = length * (count - 1)
        layout.signature = (length + added, *layout.signature[1:])
        layout.seq_len += added
        layout.position_ids = torch.cat([layout.position_ids[:length]] * (count - 1) + [layout.position_ids])
        layout.segments = [(start and start + added, stop + added, kind) for start, stop, kind in layout.segments]
        if "text_token_tags" in payload:
            payload["text_token_tags"] = payload["text_token_tags"].flatten().repeat(count)
        self.inputs["minimax_payload"] = payload


MINIMAX_H3 = Family(
    "MiniMax H3",
    ("MiniMaxH3Model",),
    MiniMaxH3,
    124,
    "Empty MiniMax H3 AV Latent",
    ChunkedGrid(),
    sound=SoundGrid(40, channels=32, axis=3, fps=24, rounds_up=False),
    needs_sound=True,
)
