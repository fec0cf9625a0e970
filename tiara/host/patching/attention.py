"""Installs TiARA, window fusion and per-frame text streams on a model's self-attention."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

from torch import Tensor

from ...attention import streams
from ...attention.fusion import Fusion
from ...attention.grid import Attend, AttendVideo, Grid, join, mask_rows, route
from ...attention.kernels import reweighted
from ...attention.maps import AttentionMaps
from ...attention.motion import Reweighting
from ..models import Adapter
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
    for layer, module in modules:
        settings: list[Reweighting | None] = [None] * len(frames)
        for patch, flags in active:
            if layer in patch.layers and len(frames) > 1:
                settings = [patch.settings if on else old for on, old in zip(flags, settings, strict=True)]
        watcher = observer if observer and layer in observer.layers else None
        if any(settings) or watcher or adapter.joint_texts or (fusion and fusion.window < len(frames)):
            adapter.intercept(module, _Layer(adapter, layer, settings, anchors, fusion, watcher))


@dataclass
class _Layer:
    adapter: Adapter
    layer: int
    settings: Sequence[Reweighting | None]  # for each frame's queries
    anchors: tuple[int, ...]
    fusion: Fusion | None
    observer: Observer | None
    answered: int = 0  # query rows of the attention at hand that came in earlier calls

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, plain: Attend) -> Tensor | None:
        adapter, keys = self.adapter, k.shape[2]
        # LTX cuts its queries into several calls if it has guides; the video is in the first.
        offset, self.answered = self.answered, (self.answered + q.shape[2]) % keys
        if offset:
            return None
        if adapter.family.frame_axis == 0 and keys < len(self.settings):  # a view of AnimateDiff-Evolved
            return (
                reweighted(q, k, v, mask, Grid(keys, 1), range(keys), self.settings[0])
                if self.settings[0]
                else plain(q, k, v, mask)
            )
        grid = replace(adapter.grid(keys), anchors=self.anchors)
        if self.observer:
            self.observer.maps.add(q, k, grid, self.settings[0] or self.observer.settings, bool(self.settings[0]))
        video: AttendVideo = partial(self._video, plain)
        if adapter.joint_texts:
            choice = adapter.joint_texts.streams(self.layer, adapter.text_start())
            return streams.joint(q, k, v, mask, grid, streams=choice, video=video, plain=plain)
        return route(q, k, v, mask, grid, video=video, plain=plain)

    def _video(
        self, plain: Attend, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, rows: range
    ) -> Tensor:
        parts = []
        for settings, run in groupby(rows, self.settings.__getitem__):
            frames = list(run)
            span = range(frames[0], frames[-1] + 1)
            own = Grid(grid.frames, grid.spots, -rows.start * grid.spots).span(span)
            inner: Any = partial(reweighted, settings=settings) if settings else lambda *args: plain(*args[:4])
            attend = partial(self.fusion.attend, inner=inner) if self.fusion else inner
            parts.append(attend(q[:, :, own], k, v, mask_rows(mask, own), grid, span))
        return join(parts)
