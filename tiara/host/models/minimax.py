from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import comfy.ldm.minimax.model as h3
import torch

from ...sampling.timeline import ChunkedGrid, SoundGrid
from .adapter import Adapter
from .call import Call
from .family import Family
from .text import FrameTexts, Text


def layout_of(inputs: dict[str, Any]) -> Any:
    """The places of all tokens, for a call's inputs. Some hosts leave it to the network to work them out."""
    payload, (video, sound) = inputs["minimax_payload"], inputs["latent_shapes"]
    if payload.get("layout") is not None:
        return payload["layout"]
    height, width = (side + side % 2 for side in video[-2:])
    guides = {key: payload[key] for key in ("keyframes", "refs", "frame_count") if payload.get(key) is not None}
    return h3.PackedLayout(inputs["c_crossattn"].shape[1], video[2], height, width, sound[-1], **guides)


class MiniMaxH3(Adapter):
    batches_texts = weighs_tokens = False

    def __init__(self, family: Family, call: Call) -> None:
        super().__init__(family, call)
        for keyframe in self.inputs["minimax_payload"].get("keyframes") or ():
            latent, is_placed = keyframe.get("latent"), "latent_x" in keyframe  # later hosts take part of a picture
            if latent is not None and not is_placed and latent.shape[-2:] != tuple(self.shape[-2:]):
                raise ValueError(
                    "The start or end picture was encoded at another size than the video's. Connect the empty latent to "
                    "Story's latent, or give the picture's node the same width and height."
                )

    def self_attention(self) -> Iterable[tuple[int, Any]]:
        return enumerate(block.attn for block in self.blocks())

    def other_tokens(self) -> tuple[int | None, int | None]:
        return None, 0

    def prepare_text(self, text: Text, extras: dict[str, Any]) -> Text:
        embedding = text.embedding.to(self.call.model.get_dtype_inference())
        return replace(text, embedding=self.network.preprocess_text_embeds(embedding))

    def set_texts(self, batch: Sequence[FrameTexts]) -> None:
        """The video lies after the text in time, so each stream is placed to end where the video begins."""
        layout = copy(layout_of(self.inputs))
        super().set_texts(batch)
        (texts,), payload = batch, dict(self.inputs["minimax_payload"])
        payload["layout"] = layout
        length, total = layout.signature[0], sum(texts.lengths)
        added, positions = total - length, layout.position_ids.new_zeros(total, 3)
        positions[:, 0] = torch.cat([torch.arange(length - own, length) for own in texts.lengths])
        layout.signature = (total, *layout.signature[1:])
        layout.seq_len += added
        layout.position_ids = torch.cat([positions, layout.position_ids[length:]])
        layout.segments = [(start and start + added, stop + added, kind) for start, stop, kind in layout.segments]
        tags = [
            torch.ones(own) if text.tags is None else text.tags
            for text, own in zip(texts.texts, texts.lengths, strict=True)
        ]
        payload["text_token_tags"] = torch.cat([each.flatten().long().cpu() for each in tags])
        self.inputs["minimax_payload"] = payload

    def separate_texts(self, batch: Sequence[FrameTexts]) -> None:
        self.joint_texts = replace(batch[0], sound=[*batch[0].sound] * 2)  # the left channel, then the right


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
