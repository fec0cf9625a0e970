"""Encoded prompts with their times, and the settings by which they blend."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import comfy.conds
import torch
from node_helpers import conditioning_set_values

from ...prompts.align import Rows
from ...prompts.lines import Line
from ...prompts.prompt import Directions
from ...prompts.schedule import Mix, Schedule
from ...prompts.script import Hold, arrange
from ..models.text import TEXT_KEYS, Conditioning, Text
from .frames import StepRange

KEY = "tiara_blend"
NEGATIVE = "tiara_negative"  # marks the conditioning that holds a script's negative prompts
# These would be meant for one scene. Others that only the first keyframe has, such as a start picture, are the video's.
_OF_A_SCENE = {"control", "hooks", "mask", "area", "gligen"}


@dataclass(frozen=True, eq=False)
class Scene:
    conditioning: Conditioning
    rows: Rows | None = None  # set if it is aligned after encoding
    is_padded: bool = False  # whether it was aligned before
    speech: float | None = None  # the video frames that its dialogue takes; None if its text is not known
    silent: "Scene | None" = None  # the same without its dialogue


@dataclass(frozen=True)
class Prompts:
    """What Prompt Align and Prompt Keyframe hand to Prompt Blend."""

    holds: Sequence[Hold]
    scenes: Sequence[Scene]
    fps: float
    repeats: bool = True  # whether the tokens of a shorter component are repeated
    encode_mix: Callable[[Mix], Conditioning] | None = None  # blends input embeddings, then encodes
    negatives: Sequence[Scene] = ()
    has_negatives: bool = False  # whether the script itself has any
    keyframes: Sequence[tuple[int, int]] = ()  # (start, frames of blending before it), if from Prompt Keyframe
    directions: Sequence[Directions] = ()  # for each scene of a script
    pictures: torch.Tensor | None = None  # that those refer to
    first_appearances: Sequence[int] = ()  # for each scene of a script, the one that first shows its subject
    script: str = ""  # as typed

    def with_keyframe(self, conditioning: Conditioning, start: int, lead: int) -> "Prompts":
        Text.of(conditioning)
        if len(self.keyframes) != len(self.holds):
            raise ValueError("Prompt Keyframe can follow only another Prompt Keyframe. Add this prompt to the script.")
        if any(start == other for other, _ in self.keyframes):
            raise ValueError(f"Two Prompt Keyframe nodes start at frame {start}. Change the seconds of one.")
        pairs = zip([*self.keyframes, (start, lead)], [*self.scenes, Scene(conditioning)], strict=True)
        keyframes, scenes = zip(*sorted(pairs, key=lambda pair: pair[0]), strict=True)
        keys = [
            (start, None, lead, Line(number, "Prompt Keyframe")) for number, (start, lead) in enumerate(keyframes, 1)
        ]
        return Prompts(arrange(keys, 0), scenes, self.fps, keyframes=keyframes)


@dataclass(frozen=True)
class Blend:
    prompts: Prompts
    schedule: Schedule
    steps: StepRange = StepRange(0, 1)
    from_layer: int | None = None  # None for the model's decoder
    on_inputs: bool = False

    def __post_init__(self) -> None:
        if self.on_inputs and self.prompts.encode_mix is None:
            raise ValueError(
                "Input embeddings can be blended only for prompts from Prompt Align with a padding other than none. "
                "Set blend_on to encoder_output."
            )
        if len({Text.of(scene.conditioning).embedding.shape[2] for scene in self.prompts.scenes}) > 1:
            raise ValueError("These prompts come from different text encoders. Encode them all with the same one.")
        if self.prompts.keyframes:
            self._check_keyframes()

    def conditioning(self) -> Conditioning:
        """An ordinary one that holds the first prompt, and carries the rest."""
        embedding, extras = self.prompts.scenes[0].conditioning[0]
        return [[embedding, extras | {"model_conds": extras.get("model_conds", {}) | {KEY: BlendCond(self)}}]]

    def negative(self) -> Conditioning:
        """Keyframes have none, so for them it is zeros, as from Conditioning Zero Out."""
        holds, scenes = self.prompts.holds, self.prompts.negatives
        if not scenes:
            embedding, extras = self.prompts.scenes[0].conditioning[0]
            pooled = extras.get("pooled_output")
            return [[0 * embedding, extras | {"pooled_output": None if pooled is None else 0 * pooled}]]
        timed = Blend(Prompts(holds, scenes, self.prompts.fps), Schedule(holds, "interpolate"))
        own = timed.conditioning() if len(set(scenes)) > 1 else scenes[0].conditioning
        return conditioning_set_values(own, {NEGATIVE: True})

    def _check_keyframes(self) -> None:
        first, *later = (scene.conditioning[0][1] for scene in self.prompts.scenes)
        for hold, extras in zip(self.prompts.holds[1:], later, strict=True):
            for key in sorted((extras.keys() | (first.keys() & _OF_A_SCENE)) - TEXT_KEYS):
                if not _same(first.get(key), extras.get(key)):
                    raise ValueError(
                        f'The Prompt Keyframe at frame {hold.start} and the first differ in "{key}", but only the text '
                        "can change with time. Put the node that adds it after Prompt Blend, where it acts on the whole video."
                    )


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor):
        return torch.equal(a, b)
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_same, a, b))
    return type(a) is type(b) and a == b


class BlendCond(comfy.conds.CONDConstant):
    """Carries a `Blend` in a conditioning until our wrapper takes it out."""

    def process_cond(self, batch_size: int, **kwargs: Any) -> Any:
        raise ValueError(
            "This sampler would read only the script's first prompt. Give it the MODEL that comes out of Story or Prompt "
            "Blend. For two models, use the Long Sampler or the Queue Sampler, or give each its own Prompt Blend."
        )
