"""PromptBlend on the host: a conditioning that gives each frame, level and layer its own text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import comfy.conds
import torch

from ...prompts.reader import Line
from ...prompts.schedule import Mix, Schedule
from ...prompts.script import Hold, arrange
from ...sampling.timeline import TimeGrid
from ..models import Adapter
from ..models.text import Conditioning, FrameTexts, Text
from ..report import HostChanged
from .frames import Frames, StepRange

KEY = "tiara_blend"


@dataclass(frozen=True)
class Prompts:
    """What Prompt Align and Prompt Keyframe hand to Prompt Blend."""

    holds: Sequence[Hold]
    conditionings: Sequence[Conditioning]
    encode_mix: Callable[[Mix], Conditioning] | None = None  # blends input embeddings, then encodes
    keyframes: Sequence[tuple[int, int]] = ()  # (start, frames of blending before it), if from Prompt Keyframe

    def with_keyframe(self, conditioning: Conditioning, start: int, lead: int) -> "Prompts":
        Text.of(conditioning)
        if len(self.keyframes) != len(self.holds):
            raise ValueError("Prompt Keyframe can follow only another Prompt Keyframe. Add this prompt to the script.")
        if any(start == other for other, _ in self.keyframes):
            raise ValueError(f"Two Prompt Keyframe nodes start at frame {start}. Change the seconds of one.")
        pairs = sorted(
            zip([*self.keyframes, (start, lead)], [*self.conditionings, conditioning], strict=True),
            key=lambda pair: pair[0],
        )
        keys = [
            (start, None, lead, Line(number, "Prompt Keyframe")) for number, ((start, lead), _) in enumerate(pairs, 1)
        ]
        return Prompts(arrange(keys, 0), [pair[1] for pair in pairs], None, [pair[0] for pair in pairs])


@dataclass(frozen=True)
class Blend:
    prompts: Prompts
    schedule: Schedule
    steps: StepRange
    from_layer: int | None  # None for the model's decoder
    on_inputs: bool = False

    def __post_init__(self) -> None:
        if self.on_inputs and self.prompts.encode_mix is None:
            raise ValueError(
                "Input embeddings can be blended only for prompts from Prompt Align with repeat or blank padding. "
                "Set blend_on to encoder_output."
            )
        if len({Text.of(conditioning).embedding.shape[2] for conditioning in self.prompts.conditionings}) > 1:
            raise ValueError("These prompts come from different text encoders. Encode them all with the same one.")


class BlendCond(comfy.conds.CONDConstant):
    """Rides in a conditioning until a sampling run replaces it with `BlendedTexts`."""

    def process_cond(self, batch_size: int, **kwargs: Any) -> Any:
        raise HostChanged(
            "This sampler ignores the hooks on a conditioning and would use only Prompt Blend's first prompt"
        )


@dataclass(eq=False)
class BlendedTexts:
    """A blend's texts for one video."""

    blend: Blend
    grid: TimeGrid
    _encoded: dict[Mix, Text] = field(default_factory=dict)
    _prepared: dict[Mix, Text] = field(default_factory=dict)

    def encode_transitions(self, latents: int) -> None:
        """Done before the video model is loaded, so that it and the text encoder need not take turns."""
        if self.blend.on_inputs and (encode := self.blend.prompts.encode_mix):
            mixes = {self.blend.schedule.mix(self.grid.video_frame(latent), True, True) for latent in range(latents)}
            self._encoded = {mix: Text.of(encode(mix)) for mix in sorted(mixes) if mix.weight}

    def changes_within(self, frames: Frames) -> bool:
        times = (self.grid.video_frame(index) for index in (frames.indices[0], frames.indices[-1]))
        return len({self.blend.schedule.mix(time, True, True) for time in times}) > 1

    def mixes(self, sampling: Any, frames: Frames) -> tuple[tuple[Mix, ...], tuple[Mix, ...]]:
        """Each latent frame's mix below `from_layer`, and from it on."""
        inside = self.blend.steps.holds(sampling, frames.sigmas)
        times = [self.grid.video_frame(index) for index in frames.indices]
        early, late = (
            tuple(self.blend.schedule.mix(time, flag, decoder) for time, flag in zip(times, inside, strict=True))
            for decoder in (False, True)
        )
        return early, late

    def install(self, adapter: Adapter, frames: Frames) -> None:
        from_layer = adapter.decoder_start() if self.blend.from_layer is None else self.blend.from_layer
        early, late = (
            [mixes[f] for f in adapter.token_frames()]
            for mixes in self.mixes(adapter.call.model.model_sampling, frames)
        )
        early = late if from_layer == 0 else early
        late = early if from_layer >= len(adapter.blocks()) else late
        places = {mix: place for place, mix in enumerate(dict.fromkeys([*early, *late]))}
        loaded: dict[Mix, Text] = {}

        def text(mix: Mix) -> Text:
            if mix.weight and not self.blend.on_inputs:
                return text(Mix(mix.first)).towards(text(Mix(mix.first + 1)), mix.weight)
            if mix not in loaded:
                loaded[mix] = self._text(mix, adapter)
            return loaded[mix]

        texts = [text(mix) for mix in places]
        adapter.set_texts(FrameTexts(texts, [places[mix] for mix in early], [places[mix] for mix in late], from_layer))

    def _text(self, mix: Mix, adapter: Adapter) -> Text:
        device = adapter.call.x.device
        if mix in self._prepared:
            return self._prepared[mix].to(device)
        conditioning = self.blend.prompts.conditionings[mix.first]
        raw = (self._encoded[mix] if mix.weight else Text.of(conditioning)).to(device)
        text = adapter.prepare_text(raw, conditioning[0][1])
        if text is not raw:
            self._prepared[mix] = text.to(torch.device("cpu"))
        return text
