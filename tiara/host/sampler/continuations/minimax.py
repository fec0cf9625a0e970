"""MiniMax H3: the last frames and their sound are a reference that lies at the start of the new clip."""

import inspect
from collections.abc import Iterator
from typing import Any

import comfy.ldm.minimax.model as h3
from comfy.patcher_extension import WrapperExecutor, WrappersMP
from comfy.samplers import CFGGuider
from torch import Tensor

from ...report import HostChanged
from ..clip import Clip
from ..cutter import every_cond
from ..timeline import Track
from .base import Continuation

_MOVED_TO = "tiara_frame"  # in a reference block


class ReferenceBlocks(Continuation):
    name = "its last frames and their sound as a reference"

    @property
    def ahead(self) -> int:
        return 2  # the shortest clip

    def first_picture(self) -> Tensor | None:
        keyframes = (each for cond in self.conds for each in cond.get("minimax_keyframes") or ())
        return next(
            (each["latent"][:, :, :1] for each in keyframes if "latent" in each and not each["resolved_frame_index"]),
            None,
        )

    def leading_to(self, picture: Tensor) -> Tensor:
        return picture

    def prepare(self, clip: Clip) -> None:
        assert clip.sound is not None
        added, last = list(self._ends(clip)), self.grid.frames_in(len(clip.video)) - 1
        if not added:
            return
        if clip.sound.full_mask().any():  # a mask would put clean sound where the model expects noise
            is_made = clip.sound.full_mask()[:, :, clip.past_sound :].all() or clip.step.follows_kept or clip.ending
            clip.sound = Track(clip.sound.samples) if is_made else clip.sound
        taken = {each["resolved_frame_index"] for each in added if "latent" in each}
        # A layout that is told the frame count can place a single picture at either end, and nothing else.
        places_clips = "frame_count" not in inspect.signature(h3.PackedLayout).parameters
        for cond in clip.every_cond:
            own = [
                each
                for each in cond.get("minimax_keyframes") or ()
                if "latent" not in each or each["resolved_frame_index"] not in taken
            ]
            keyframes = [*added, *own]
            are_end_pictures = not cond.get("minimax_refs") and all(
                each["resolved_frame_index"] in (0, last) and "latent" in each and each["latent"].shape[2] == 1
                for each in keyframes
            )
            if places_clips or are_end_pictures:
                cond.update(minimax_keyframes=keyframes, minimax_frame_count=last + 1)
            else:
                cond["minimax_keyframes"] = None
                cond["minimax_refs"] = [*(cond.get("minimax_refs") or ()), *map(_block, keyframes)]
                clip.wrappers[WrappersMP.SAMPLER_SAMPLE] = _with_blocks_moved

    def _ends(self, clip: Clip) -> Iterator[dict[str, Any]]:
        """Keyframes for what the clip starts on and leads to."""
        assert clip.sound is not None
        shot, sound, frames = clip.step.shot, clip.sound.samples.movedim(2, 3), self.grid.frames_in(len(clip.video))
        if clip.past.shape[2]:
            yield {"resolved_frame_index": 0, "latent": clip.context}
        if clip.past_sound:
            yield {"resolved_frame_index": 0, "audio_latent": sound[..., : clip.past_sound]}
        if clip.start_picture is not None:  # where the shot before led to it
            frame = self.grid.frames_in(shot.lead) - 1 if shot.lead and not shot.is_cut else 0
            yield {"resolved_frame_index": frame, "latent": clip.start_picture}
        if clip.ending and clip.ending.kept is not None:
            frame = self.grid.video_frame(len(clip.video) - clip.ending.kept.shape[2])
            yield {"resolved_frame_index": frame, "latent": clip.ending.kept}
            yield {"resolved_frame_index": frame, "audio_latent": sound[..., round(frame * h3.FRAME_RESCALE) :]}
        elif clip.ending:
            yield {"resolved_frame_index": frames - 1, "latent": self.end_latent(clip.ending)}


def _block(keyframe: dict[str, Any]) -> dict[str, Any]:
    if (latent := keyframe.get("latent")) is not None:
        sizes = dict(zip(("latent_t", "latent_h", "latent_w"), latent.shape[2:], strict=True))
        block = {"kind": "video", "latent": latent, "ref_audio_t": 0, **sizes}
    else:
        audio = keyframe["audio_latent"]
        block = {"kind": "audio", "audio_latent": audio, "ref_audio_t": audio.shape[-1]}
    return block | {_MOVED_TO: keyframe["resolved_frame_index"]}


def _with_blocks_moved(executor: WrapperExecutor, guider: CFGGuider, *args: Any, **kwargs: Any) -> Any:
    """The host lays references out one after another in time, before the clip. Ours are to lie inside it."""
    for cond in every_cond([guider.conds]):
        payload = cond["model_conds"]["minimax_payload"].cond
        if "layout" not in payload:
            raise HostChanged("MiniMax H3 has no layout in which to place the last frames")
        layout = payload["layout"]
        frames = [block[_MOVED_TO] for block in payload["refs"] if _MOVED_TO in block] + [0, 0]  # then sound and video
        segments, times = layout.segments[-len(frames) :], layout.position_ids[:, 0]
        origin = float(times[segments[0][0]])
        for (start, stop, _), frame in zip(segments, frames, strict=True):
            times[start:stop] += origin + frame * h3.FRAME_RESCALE - float(times[start])
    return executor(guider, *args, **kwargs)
