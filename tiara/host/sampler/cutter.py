"""Cuts conditionings for a window: all that has a time axis is sliced, and what cannot be is refused."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import comfy.samplers
import torch
from comfy.controlnet import ControlBase
from comfy.latent_formats import LatentFormat
from torch import Tensor

from ...sampling.timeline import Stretch
from ..models.wan import WAN
from .timeline import Timeline, ending_of

Cond = dict[str, Any]  # one entry of a conditioning, as a guider holds it
Conds = dict[str, list[Cond]]  # by the guider's names: positive, negative, ...
Frames = Sequence[int]
Cut = Callable[[Frames], Any]

# Latents that differ by less than this share of their size at every spot count as equal. It allows for the trace that
# a start picture leaves in the grey frames after it, which is strong in the first few.
SAME = 0.15
TRACE_FRAMES = 8
STANDS_OUT = 4  # how much more a motion path changes its spots than a trace changes the median spot


@dataclass(frozen=True)
class _Timed:
    name: str  # for the user
    axis: int
    is_latent: bool = False


_TIMED = {
    "pose_video_latent": _Timed("pose video", 2, is_latent=True),
    "control_video": _Timed("control video", 2, is_latent=True),
    "camera_conditions": _Timed("camera path", 2),
    "driving_mask_28ch": _Timed("pose mask", 1),
}
_VIDEOS = {"pose_video_latent", "control_video", "vace_frames", "context_latents", "control"}
# These are the same in every window, or are cut elsewhere.
_UNTIMED = {
    "cross_attn", "pooled_output", "attention_mask", "model_conds", "hooks", "reference_latents", "reference_motion",
    "ref_latent", "time_dim_concat", "time_dim_replace", "ref_audio", "minimax_refs", "minimax_keyframes",
    "keyframe_idxs", "guide_attention_entries",
}  # fmt: skip


def every_cond(conds: Sequence[Conds]) -> list[Cond]:
    return [cond for groups in conds for group in groups.values() for cond in group]


def differs(a: Tensor, b: Tensor) -> bool:
    """For latent frames, with channels on axis 1."""
    return bool((a - b).square().mean(1).max() > SAME**2 * b.square().mean())


def is_marked(a: Tensor, b: Tensor) -> bool:
    """For grey frames: whether a motion path is drawn in one. A trace may last any time, but it covers the frame."""
    changes = (a - b).square().mean(1)
    return differs(a, b) and bool(changes.max() > STANDS_OUT**2 * changes.median())


def reference_frames(conds: Sequence[Cond], latent_format: LatentFormat, is_animate: bool) -> int:
    """How many latent frames before the video hold reference pictures."""
    for cond in conds:
        if controls := cond.get("vace_frames"):  # the second half of a reference is zero in the model's space
            second = controls[-1][:, latent_format.latent_channels :]
            is_reference = latent_format.process_in(second[:, :, :1]).abs().max() < 1e-2
            return int(is_reference)
        if is_animate and (concat := cond.get("concat_latent_image")) is not None:
            pose = cond.get("pose_video_latent")
            return 1 if pose is None else concat.shape[2] - pose.shape[2]
    return 0


class Cutter:
    """Checks one guider's conditionings when it is made, before any long work."""

    def __init__(self, conds: Conds, timeline: Timeline, latent_format: LatentFormat, is_whole: bool) -> None:
        """`is_whole` is whether the video is the user's own clip in one window, which needs no cutting."""
        self.conds, self.timeline, self.latent_format, self.is_whole = conds, timeline, latent_format, is_whole
        self.family, self.length, self.lead = timeline.layout.family, len(timeline), len(timeline.references)
        self.has_ending = False
        self._control = cache(self._control_cut)  # prompts that share a ControlNet must go on sharing it
        self._cuts = {id(cond): self._cuts_of(cond) for cond in every_cond([conds])}

    @property
    def timed_keys(self) -> set[str]:
        return {key for cuts in self._cuts.values() for key in cuts}

    @property
    def follows_video(self) -> bool:
        """Whether a control video or a source video tells the model what to draw."""
        channels = self.latent_format.latent_channels
        return bool(self.timed_keys & _VIDEOS) or any(
            image.ndim == 5 and image.shape[2] > 1 and (mask is None or not mask.any() or image.shape[1] > channels)
            for cond in every_cond([self.conds])
            for image, mask in [(cond.get("concat_latent_image"), cond.get("concat_mask"))]
            if image is not None
        )

    def cut(self, frames: Frames) -> Conds:
        def own(cond: Cond) -> Cond:
            return cond | {key: cut(frames) for key, cut in self._cuts[id(cond)].items()}

        groups = {name: list(map(own, group)) for name, group in self.conds.items()}
        return {name: [cond for cond in group if cond.get("area", ()) is not None] for name, group in groups.items()}

    def _cuts_of(self, cond: Cond) -> dict[str, Cut]:
        cuts = self._concat(cond)
        if self.is_whole:
            return cuts
        for key, value in cond.items():
            if value is not None and key not in cuts and (cut := self._cut_of(key, value, cond)):
                cuts[key] = cut
        for key in cond.keys() - cuts.keys() - _UNTIMED:
            refuse_timed(cond[key], f'the conditioning\'s "{key}"', self.timeline)
        return cuts

    def _cut_of(self, key: str, value: Any, cond: Cond) -> Cut | None:
        own, grid = self.timeline.own, self.family.grid
        if key in _TIMED:
            return self._by_latent(value, _TIMED[key])
        if key == "audio_embed" and value.ndim == 5:
            return self._by_latent(value, _Timed("sound", 1))
        if key == "audio_embed":  # four entries for each latent frame
            whole = value[..., : value.shape[3] // 4 * 4].unflatten(3, (-1, 4))
            by_latent = self._by_latent(whole, _Timed("sound", 3))
            return lambda frames: by_latent(frames).flatten(3)
        if key == "face_video_pixels":
            return self._by_video_frame(value, _Timed("face video", 2))
        if key == "ref_mask_28ch":  # the references' masks, then zeros for the video
            references = value[:, : value.shape[1] - own]
            return lambda frames: torch.cat([references, value[:, -1:].expand(-1, len(frames), -1, -1, -1)], 1)
        if key == "context_latents":  # a source video, or references of any other length
            source = _Timed("source video", 2, is_latent=True)
            cuts = [self._by_latent(each, source) if each.shape[2] == own > 1 else None for each in value]
            return lambda frames: [cut(frames) if cut else each for cut, each in zip(cuts, value, strict=True)]
        if key in ("vace_frames", "vace_mask"):
            return self._vace(value, cond["vace_frames"])
        if key == "control":
            return self._control(value)
        if key == "area" and self.family.frame_axis:
            return self._area(value)
        if key == "mask" and value.ndim > 2 and value.shape[-3] > 1:
            timed = _Timed("conditioning mask", value.ndim - 3)
            by_frame = value.shape[-3] >= grid.frames_in(own) > own
            return self._by_latent(
                value.index_select(timed.axis, _last_frames(value.shape[-3], self.timeline)) if by_frame else value,
                timed,
            )
        if not self.family.frame_axis and isinstance(value, Tensor) and value.ndim and len(value) == own > 1:
            return self._by_latent(value, _Timed("prompt for each frame", 0))
        return None

    def _too_short(self, name: str, latents: int) -> ValueError:
        grid = self.family.grid
        return ValueError(
            f"The {name} ends at frame {grid.frames_in(latents)}, but the video has {self.timeline.frames} frames. "
            "Give its node all of it and the whole length, and set the sampler's length to 0."
        )

    def _slices(self, tensor: Tensor, axis: int, stretch: Stretch, lead: int = 0) -> Cut:
        return lambda frames: tensor.index_select(
            axis,
            torch.tensor([*range(lead), *(lead + stretch.source(frame) for frame in frames)], device=tensor.device),
        )

    def _by_latent(self, tensor: Tensor, timed: _Timed) -> Cut:
        """What is too short may go on only if it has come to rest, as padding has."""
        count = tensor.shape[timed.axis]
        if 1 < count < self.length:
            before, last = (tensor.select(timed.axis, index) for index in (-2, -1))
            if differs(before, last) if timed.is_latent else not torch.equal(before, last):
                raise self._too_short(timed.name, count)
        return self._slices(tensor, timed.axis, Stretch(count, max(count, self.length)))

    def _by_video_frame(self, tensor: Tensor, timed: _Timed) -> Cut:
        grid, count = self.family.grid, tensor.shape[timed.axis]
        if 1 < count < self.timeline.frames:
            raise self._too_short(timed.name, grid.latents_for(count))

        def cut(frames: Frames) -> Tensor:
            later = (range(grid.video_frame(frame - 1) + 1, grid.video_frame(frame) + 1) for frame in frames[1:])
            indices = torch.tensor([grid.video_frame(frames[0]), *(index for span in later for index in span)])
            return tensor.index_select(timed.axis, indices.clamp_max(count - 1).to(tensor.device))

        return cut if count > 1 else lambda _: tensor

    def _concat(self, cond: Cond) -> dict[str, Cut]:
        """The channels beside the noise: start and end pictures with their mask, and on some models a control video."""
        image, mask = cond.get("concat_latent_image"), cond.get("concat_mask")
        pair = {"concat_latent_image": image, "concat_mask": mask}
        timed = {key: tensor for key, tensor in pair.items() if tensor is not None and tensor.ndim == 5}
        own = max((tensor.shape[2] - self.lead for tensor in timed.values()), default=0)
        if not timed or (self.is_whole and own in (1, self.length)):
            return {}
        if image is not None and (missing := max(own, 2) + self.lead - image.shape[2]):  # the host pads with zeros
            padding = self.latent_format.process_out(image.new_zeros(*image.shape[:2], missing, *image.shape[3:]))
            image, own = torch.cat([image, padding], 2), max(own, 2)
            timed["concat_latent_image"] = image
        ending = 0 if mask is None else ending_of(mask[:, :, self.lead :])
        self.has_ending |= bool(ending)
        stretch = Stretch(own, self.length, min(ending or 0, self.length - 1))
        if own < self.length and (
            ending is None or (image is not None and self._moves(image, stretch, mask is not None))
        ):
            raise self._too_short("control video, mask or motion path", own)
        return {key: self._slices(tensor, 2, stretch, self.lead) for key, tensor in timed.items()}

    def _moves(self, image: Tensor, stretch: Stretch, has_mask: bool) -> bool:
        channels, filler = self.latent_format.latent_channels, self.lead + stretch.filler
        before, last = image[:, :, filler - 1], image[:, :, filler]
        if not (has_mask or stretch.own == 2):
            return differs(before, last)
        holds_more = is_marked if self.family is WAN else differs  # Animate's may hold a whole background
        has_path = stretch.filler >= TRACE_FRAMES and holds_more(before[:, -channels:], last[:, -channels:])
        return has_path or (image.shape[1] > channels and differs(before[:, :-channels], last[:, :-channels]))

    def _vace(self, tensors: list[Tensor], controls: list[Tensor]) -> Cut:
        """VACE's mask can miss a single given frame, so the end picture is told by the frames themselves."""
        cuts = []
        for tensor, control in zip(tensors, controls, strict=True):
            video = control[:, :, self.lead :]
            own = video.shape[2]
            endings = range(min(own - 1, own // 4 + 1))
            ending = next((n for n in endings if not differs(video[:, :, -n - 2], video[:, :, -n - 1])), None)
            if ending is None and own < self.length:
                raise self._too_short("control video", own)
            self.has_ending |= bool(ending)
            cuts.append(
                self._slices(tensor, 2, Stretch(own, self.length, min(ending or 0, self.length - 1)), self.lead)
            )
        return lambda frames: [cut(frames) for cut in cuts]

    def _control_cut(self, control: ControlBase) -> Cut:
        hints = self._by_video_frame(control.cond_hint_original, _Timed("ControlNet's video", 0))
        previous = control.previous_controlnet and self._control(control.previous_controlnet)
        last: dict[tuple[int, ...], ControlBase] = {}

        def cut(frames: Frames) -> ControlBase:
            if tuple(frames) not in last:
                last.clear()
                own = last[tuple(frames)] = control.copy()
                own.cond_hint_original = hints(frames)
                own.set_previous_controlnet(previous and previous(frames))
            return last[tuple(frames)]

        return cut

    def _area(self, area: tuple[Any, ...]) -> Cut:
        """An area's first size and first offset count latent frames. It is None in a window that it does not reach."""
        resolved = [{"area": area}]
        sizes = (self.lead + self.length, *self.timeline.video.samples.shape[3:])
        comfy.samplers.resolve_areas_and_cond_masks_multidim(resolved, sizes, torch.device("cpu"))
        area, half = resolved[0]["area"], len(resolved[0]["area"]) // 2
        span = range(area[half], area[half] + area[0])

        def cut(frames: Frames) -> tuple[int, ...] | None:
            slots = [*range(self.lead), *(self.lead + frame for frame in frames)]
            inside = [position for position, slot in enumerate(slots) if slot in span]
            return (len(inside), *area[1:half], inside[0], *area[half + 1 :]) if inside else None

        return cut


def _last_frames(count: int, timeline: Timeline) -> Tensor:
    grid = timeline.layout.family.grid
    return torch.tensor([grid.video_frame(latent) for latent in range(grid.latents_for(count))])


def refuse_timed(value: Any, name: str, timeline: Timeline) -> None:
    """Raises if something that is not cut holds a tensor as long as the video, since each window would get all of it."""
    grid = timeline.layout.family.grid
    lengths = {count for latents in (timeline.own, len(timeline)) for count in (latents, grid.frames_in(latents))} - {1}
    for tensor in _tensors(value):
        if lengths & set({4: tensor.shape[:2], 5: tensor.shape[2:3]}.get(tensor.ndim, ())):
            raise ValueError(
                f"This sampler does not know how to cut {name} into windows. Remove the node that adds it, "
                "or make the video one window long."
            )


def _tensors(value: Any, depth: int = 4) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif depth and not isinstance(value, torch.nn.Module):
        parts = (
            value
            if isinstance(value, list | tuple)
            else (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
        )
        for part in parts:
            yield from _tensors(part, depth - 1)
