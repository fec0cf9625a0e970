"""Pictures and clips that LTX and MiniMax H3 are shown beside the video, each at its own time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ...sampling.plan import Window
from .cutter import Cond, differs
from .timeline import Timeline, Track


def ltx_guide_frames(conds: Sequence[Cond], spots: int) -> int:
    """How many latent frames after the video are guides."""
    return next((cond["keyframe_idxs"].shape[2] // spots for cond in conds if cond.get("keyframe_idxs") is not None), 0)


@dataclass(frozen=True)
class _GuideFrame:
    entry: int  # of the conditioning's guide_attention_entries
    source: int  # of the timeline's guides
    offset: int  # within its entry
    start: int  # in video frames
    stop: int


class LtxGuides:
    """An end picture goes to the video's end, and a still that fills the user's clip goes on."""

    def __init__(self, conds: Sequence[Cond], timeline: Timeline) -> None:
        self.timeline, self.grid = timeline, timeline.layout.family.grid
        self.spots = timeline.video.samples[0, 0, 0].numel()
        cond = next(cond for cond in conds if cond.get("keyframe_idxs") is not None)
        times = cond["keyframe_idxs"][0, 0, :: self.spots].long().tolist()
        counts = [entry["latent_shape"][0] for entry in cond.get("guide_attention_entries") or ()]
        self.frames: list[_GuideFrame] = []
        self.has_ending = False
        for entry, count in enumerate(counts if sum(counts) == len(times) else [1] * len(times)):
            first = sum(counts[:entry]) if sum(counts) == len(times) else entry
            self.frames += self._placed([_GuideFrame(entry, first + i, i, *times[first + i]) for i in range(count)])

    def _placed(self, guide: list[_GuideFrame]) -> list[_GuideFrame]:
        last, own_frames = guide[-1], self.grid.frames_in(self.timeline.own)
        added = self.timeline.frames - own_frames
        if last.stop < own_frames:
            return guide
        if guide[0].start > 0:
            self.has_ending = True
            return [_GuideFrame(f.entry, f.source, f.offset, f.start + added, f.stop + added) for f in guide]
        samples = self.timeline.guides.samples
        if added > 0 and len(guide) > 1 and differs(samples[:, :, last.source - 1], samples[:, :, last.source]):
            raise ValueError(
                f"The guide video ends at frame {own_frames}, but the video has {self.timeline.frames} frames. "
                "Give its node all of it and the whole length, and set the sampler's length to 0."
            )
        later = range(last.stop, self.timeline.frames, self.grid.stride) if len(guide) > 1 else ()
        return guide + [_GuideFrame(last.entry, last.source, last.offset, t, t + self.grid.stride) for t in later]

    def cut(self, window: Window, conds: Sequence[Cond]) -> Track:
        """Changes the conditionings, and returns the frames to append."""
        first, last = (self.grid.video_frame(frame) for frame in (window.frames[0], window.frames[-1]))
        inside = [frame for frame in self.frames if frame.stop > first and frame.start <= last]
        times = torch.tensor([(max(0, f.start - first), f.stop - first) for f in inside]).view(-1, 1, 2)
        for cond in conds:
            if (coordinates := cond.get("keyframe_idxs")) is None:
                continue
            coordinates = coordinates.unflatten(2, (-1, self.spots))[:, :, [frame.source for frame in inside]]
            coordinates[:, 0] = times
            cond["keyframe_idxs"] = coordinates.flatten(2, 3) if inside else None
            if entries := cond.get("guide_attention_entries"):
                own = ([frame for frame in inside if frame.entry == index] for index in range(len(entries)))
                cut = [self._entry(entry, frames) for entry, frames in zip(entries, own, strict=True) if frames]
                cond["guide_attention_entries"] = cut or None
        return self.timeline.guides[[frame.source for frame in inside]]

    def _entry(self, entry: dict[str, Any], frames: list[_GuideFrame]) -> dict[str, Any]:
        mask, stride = entry.get("pixel_mask"), self.grid.stride
        if mask is not None and mask.shape[2] > 1 and len(frames) != entry["latent_shape"][0]:
            later = (frame.offset * stride - back for frame in frames[1:] for back in reversed(range(stride)))
            mask = mask[:, :, torch.tensor([frames[0].offset * stride, *later]).clamp(0, mask.shape[2] - 1)]
        shape = [len(frames), *entry["latent_shape"][1:]]
        return entry | {"pre_filter_count": len(frames) * self.spots, "latent_shape": shape, "pixel_mask": mask}


def cut_keyframes(cond: Cond, window: Window, timeline: Timeline) -> None:
    """Leaves a MiniMax H3 conditioning the keyframes of one window. An end picture goes to the video's end."""
    grid, sound = timeline.layout.family.grid, timeline.sound_grid
    assert sound
    first, count = grid.video_frame(window.frames[0]), grid.frames_in(len(window.frames))
    kept = []
    for keyframe in cond["minimax_keyframes"]:
        frame = keyframe["resolved_frame_index"]
        frame = (timeline.frames - 1 if frame == grid.frames_in(timeline.own) - 1 else frame) - first
        if (latent := keyframe.get("latent")) is not None and 0 <= frame < count:
            if frame + grid.frames_in(latent.shape[2]) > count:
                raise ValueError("A guide clip reaches over the end of a window. Shorten or move it, or change window.")
            kept.append({"resolved_frame_index": frame, "latent": latent})
        if (audio := keyframe.get("audio_latent")) is not None:
            start = sound.latent_at(frame)
            audio = audio[..., max(0, -start) : max(0, sound.latents_for(count) - start)]
            kept += [{"resolved_frame_index": max(0, frame), "audio_latent": audio}] if audio.shape[-1] else []
    cond["minimax_keyframes"], cond["minimax_frame_count"] = kept or None, count
