"""Installs TiARA, window fusion and per-frame text streams on a model's self-attention."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from torch import Tensor

from ...attention import joint
from ...attention.backends import Backend
from ...attention.fusion import Fusion
from ...attention.grid import Attend, AttendVideo, Grid, route
from ...attention.kernels import reweighted, temporal
from ...attention.logsumexp import Partial
from ...attention.maps import AttentionMaps
from ...attention.motion import Reweighting
from ..models import Adapter
from ..report import HostChanged
from .backend import chosen, tell_if_passed_over
from .frames import Frames, StepRange


@dataclass(frozen=True)
class AttentionPatch:
    settings: Reweighting
    steps: StepRange
    layers: range


@dataclass(frozen=True)
class Observer:
    maps: AttentionMaps
    settings: Reweighting  # they define the motion intensity, also where nothing is reweighted
    layers: range


def install(
    adapter: Adapter,
    window: Frames,
    patches: Sequence[AttentionPatch],
    fusion: Fusion | None,
    observer: Observer | None,
) -> None:
    """Where two patches overlap, the later one holds."""
    frames = adapter.token_frames()
    if not (patches or fusion or observer or adapter.joint_texts):
        return
    if fusion and len(frames) < adapter.latents:
        fusion = Fusion(*(max(1, count * len(frames) // adapter.latents) for count in (fusion.window, fusion.stride)))
    modules = list(adapter.self_attention())
    for patch in patches:
        if not any(layer in patch.layers for layer, _ in modules):
            raise ValueError(
                f"TiARA's layer range holds no attention layer: this model's run from {modules[0][0]} to {modules[-1][0]}. Change first_layer or last_layer."
            )
    sampling = adapter.call.model.model_sampling
    active = [(patch, patch.steps.holds(sampling, [window.sigmas[frame] for frame in frames])) for patch in patches]
    given = adapter.given_frames() if patches else None
    anchored = {*window.anchors, *([] if given is None else given.nonzero()[:, 0].tolist())}
    anchors = tuple(place for place, frame in enumerate(frames) if frame in anchored)
    backend = chosen(adapter.call.options)
    if patches or adapter.joint_texts:
        tell_if_passed_over(adapter.call.options, backend)
    for layer, module in modules:
        settings: list[Reweighting | None] = [None] * len(frames)
        for patch, flags in active:
            if layer in patch.layers and len(frames) > 1:
                settings = [patch.settings if on else old for on, old in zip(flags, settings, strict=True)]
        watcher = observer if observer and layer in observer.layers else None
        if any(settings) or watcher or adapter.joint_texts or (fusion and fusion.window < len(frames)):
            adapter.intercept(module, _Layer(adapter, layer, settings, anchors, fusion, watcher, backend))


@dataclass
class _Layer:
    adapter: Adapter
    layer: int
    settings: Sequence[Reweighting | None]  # for each frame's queries
    anchors: tuple[int, ...]
    fusion: Fusion | None
    observer: Observer | None
    backend: Backend
    answered: int = 0  # query rows of the attention at hand that came in earlier calls

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, plain: Attend) -> Tensor | None:
        adapter, keys = self.adapter, k.shape[2]
        # LTX cuts its queries into several calls if it has guides; the video is in the first.
        offset, self.answered = self.answered, (self.answered + q.shape[2]) % keys
        if offset:
            return None
        if adapter.family.frame_axis == 0 and keys < len(self.settings):  # a view of AnimateDiff-Evolved
            if not self.settings[0]:
                return plain(q, k, v, mask)
            return temporal(q, k, v, mask, Grid(keys, 1), [self.settings[0]] * keys)
        grid = replace(adapter.grid(keys), anchors=self.anchors)
        if self.observer:
            self.observer.maps.add(q, k, grid, self.settings[0] or self.observer.settings, bool(self.settings[0]))
        if adapter.joint_texts:
            if mask is not None and mask.shape[2] > 1:
                raise HostChanged(f"{adapter.family.name} has an attention mask for each token, with several prompts")
            streams = adapter.joint_texts.streams(self.layer, adapter.text_start())
            return joint.attend(q, k, v, mask, grid, streams, self._weigh, self.fusion, self.backend)
        video: AttendVideo = partial(self._video, plain)
        if self.fusion:
            video = partial(self.fusion.attend, inner=video)
        return route(q, k, v, mask, grid, video=video, plain=plain)

    def _video(
        self, plain: Attend, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, frames: range
    ) -> Tensor:
        settings = self.settings[frames.start : frames.stop]
        if not any(settings):
            return plain(q, k, v, mask)
        if grid.frames == k.shape[2]:
            return temporal(q, k, v, mask, grid, settings)
        return self._weigh(q, k, v, mask, grid, frames).out

    def _weigh(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, frames: range) -> Partial:
        backend = self.backend if mask is None else self.backend.exact()  # as the host does beside a mask
        return reweighted(q, k, v, mask, grid, self.settings[frames.start : frames.stop], backend)
