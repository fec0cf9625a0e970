"""All that our nodes and samplers tell a model call, as one value under one key of its transformer options."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from torch import Tensor

from ...attention.fusion import Fusion
from ...sampling.timeline import TimeGrid
from ..models import Family
from ..report import notify
from .attention import AttentionPatch, Observer
from .blend import BlendedTexts
from .frames import Frames
from .scenes import Blend

KEY = "tiara"


@dataclass(frozen=True)
class Video:
    """The whole video, of which our samplers show the host one window at a time."""

    latents: int
    with_sound: tuple[range, ...] = ()  # the latent frames that each window makes, if it makes their sound too
    retimed: Callable[[Blend], Blend] | None = None  # set by a sampler that follows a script's flags
    texts: dict[int, BlendedTexts] = field(default_factory=dict)  # by the id of their blend, encoded once
    announced: set[int] = field(default_factory=set)  # the blends whose notices have been given

    def texts_of(self, blend: Blend, grid: TimeGrid) -> BlendedTexts:
        if id(blend) not in self.texts:
            texts = self.texts[id(blend)] = BlendedTexts(self.retimed(blend) if self.retimed else blend, grid)
            notify(texts.place_dialogue(self.with_sound) if len(self.with_sound) > 1 else [])
            texts.encode_transitions(self.latents)
        return self.texts[id(blend)]


@dataclass
class Sampling:
    """One call of a guider's `sample`."""

    family: Family
    video: Video
    retained: list[int]  # positions at which the host's context windows keep the video's own first frames
    texts: dict[UUID, BlendedTexts] = field(default_factory=dict)  # by the host's name for each conditioning
    calls: int = 0
    intercepted: int = 0
    served: int = 0


@dataclass(frozen=True)
class Context:
    # From the nodes that patch a model
    attention: tuple[AttentionPatch, ...] = ()
    fusion: Fusion | None = None
    observer: Observer | None = None
    # From our samplers
    video: Video | None = None
    windows: tuple[Frames, ...] = ()  # one for each equal share of the batch
    hidden_from_negative: Tensor | None = None  # the part of the latent that CFG's negative pass is not to see
    # From the wrappers
    sampling: Sampling | None = None
    in_call: bool = False


def context_of(model_options: dict[str, Any]) -> Context:
    return model_options["transformer_options"].get(KEY, Context())


def with_context(model_options: dict[str, Any], **changes: Any) -> dict[str, Any]:
    """A shallow copy of the options, with these fields of the context changed."""
    context = replace(context_of(model_options), **changes)
    return model_options | {"transformer_options": model_options["transformer_options"] | {KEY: context}}
