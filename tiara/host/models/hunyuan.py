from collections.abc import Iterable, Sequence
from typing import Any

import torch
from comfy.ldm.flux.layers import timestep_embedding
from torch import Tensor

from .adapter import Adapter
from .call import Call
from .family import Family
from .text import FrameTexts


class HunyuanVideo(Adapter):
    batches_texts = weighs_tokens = False

    def __init__(self, family: Family, call: Call) -> None:
        super().__init__(family, call)
        height, width = self.network.patch_size[-2:]
        self.spots = (call.x.shape[-2] // height) * (call.x.shape[-1] // width)
        self._offsets: Tensor | None = None

    def blocks(self) -> Sequence[Any]:
        return [*self.network.double_blocks, *self.network.single_blocks]

    def self_attention(self) -> Iterable[tuple[int, Any]]:
        return enumerate(self.blocks())

    def _length(self, key: str) -> int:
        return self.inputs[key].shape[1] if key in self.inputs else 0

    def _glyph_tokens(self) -> int:
        return 0 if self.network.byt5_in is None else self._length("txt_byt5")

    def _text_tokens(self) -> int:
        return self._length("clip_fea") + self._glyph_tokens() + self._length("c_crossattn")

    def text_start(self) -> int:
        return self._length("clip_fea") + (0 if self.network.cond_type_embedding is None else self._glyph_tokens())

    def other_tokens(self) -> tuple[int | None, int | None]:
        return None if "ref_latent" in self.inputs else self._text_tokens(), 0

    def set_timesteps(self, timesteps: Tensor) -> None:
        if self.network.time_r_in is not None:
            raise ValueError(
                "Mean-flow HunyuanVideo cannot take a noise level per frame. Use the Queue Sampler with its default preset."
            )
        dtype = self.call.model.get_dtype_inference()
        embedded = self.network.time_in(timestep_embedding(timesteps.flatten(), 256, time_factor=1.0).to(dtype))
        embedded = embedded.unflatten(0, timesteps.shape)
        highest = embedded[torch.arange(len(embedded)), timesteps.argmax(1)]
        self._modulation()[:, 1 : 1 + self.latents] += embedded - highest[:, None]

    def set_texts(self, batch: Sequence[FrameTexts]) -> None:
        self.inputs.pop("txt_byt5", None)
        if glyphs := {id(glyph): glyph for text in batch[0].texts for glyph in text.glyphs}:
            self.inputs["txt_byt5"] = torch.cat(list(glyphs.values()), dim=1).expand(len(self.call.x), -1, -1)
        super().set_texts(batch)

    def separate_texts(self, batch: Sequence[FrameTexts]) -> None:
        texts = self.joint_texts = batch[0]

        def refine(forward: Any, x: Tensor, timesteps: Tensor, mask: Tensor | None, **kwargs: Any) -> Tensor:
            spans = texts.streams(0).spans
            return torch.cat(
                [forward(x[:, s], timesteps, None if mask is None else mask[:, s], **kwargs) for s in spans], 1
            )

        self.call.wrap(self.network.txt_in, refine)
        pooled = texts.pooled
        if self.network.vector_in is not None and pooled is not None and "guiding_frame_index" not in self.inputs:
            vectors = torch.cat([self.inputs["y"][:1], pooled])[:, : self.network.params.vec_in_dim]
            vectors = self.network.vector_in(vectors.to(self.call.model.get_dtype_inference()))
            offsets = vectors[1:] - vectors[0]
            self._modulation()[:, 1:] += torch.cat([texts.by_frame(offsets), offsets])

    def _modulation(self) -> Tensor:
        """Offsets to the vector that modulates the blocks: none, then one for each frame, then one for each text."""
        if self._offsets is None:
            rows = 1 + self.latents + (len(self.joint_texts.texts) if self.joint_texts else 0)
            self._offsets = self.call.x.new_zeros(len(self.call.x), rows, self.network.hidden_size)
            for block in self.network.double_blocks:
                self.call.wrap(block, self._double_block)
            for block in [*self.network.single_blocks, self.network.final_layer]:
                self.call.wrap(block, self._single_block)
        return self._offsets

    def _vectors(self, vec: Tensor) -> Tensor:
        return (vec[:, None] + self._modulation()).to(vec.dtype)

    def _spans(self, tokens: int, video: bool, text: bool) -> list[tuple[int, int, int]]:
        """(first token, end, row of the modulation), covering a sequence that has the text first and the video last."""
        spans = []
        if text and self.joint_texts:
            streams = self.joint_texts.streams(0, self.text_start()).spans
            spans += [(span.start, span.stop, 1 + self.latents + row) for row, span in enumerate(streams)]
        if video:
            first = tokens - self.latents * self.spots
            spans += [(first + i * self.spots, first + (i + 1) * self.spots, 1 + i) for i in range(self.latents)]
        gaps = zip([0, *(span[1] for span in spans)], [*(span[0] for span in spans), tokens], strict=True)
        return spans + [(start, stop, 0) for start, stop in gaps if start < stop]

    def _double_block(self, forward: Any, img: Tensor, txt: Tensor, vec: Tensor, **kwargs: Any) -> Any:
        kwargs["modulation_dims_img"] = self._spans(img.shape[1], video=True, text=False)
        kwargs["modulation_dims_txt"] = self._spans(txt.shape[1], video=False, text=True)
        return forward(img=img, txt=txt, vec=self._vectors(vec), **kwargs)

    def _single_block(self, forward: Any, x: Tensor, vec: Tensor, **kwargs: Any) -> Tensor:
        kwargs["modulation_dims"] = self._spans(x.shape[1], video=True, text=x.shape[1] > self.latents * self.spots)
        return forward(x, vec=self._vectors(vec), **kwargs)


HUNYUAN_VIDEO = Family(
    "HunyuanVideo and 1.5", ("HunyuanVideo",), HunyuanVideo, 121, "Empty HunyuanVideo 1.0 Latent", takes_sigmas=True
)
