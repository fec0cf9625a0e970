"""MiniMax H3: the last frames and their sound are a reference that lies at the start of the new clip."""

import inspect
from typing import Any

import comfy.ldm.minimax.model as h3
from comfy.patcher_extension import WrapperExecutor, WrappersMP
from comfy.samplers import CFGGuider

from ...report import HostChanged
from ..clip import Clip
from ..cutter import every_cond
from ..timeline import Track
from .base import Continuation

_MOVED_TO = "tiara_frame"  # in a reference block


class ReferenceBlocks(Continuation):
    name = "its last frames and their sound as a reference"

    def show(self, clip: Clip) -> None:
        assert clip.sound is not None
        past = [{"resolved_frame_index": 0, "latent": clip.context}]
        if clip.past_sound:
            past.append(
                {"resolved_frame_index": 0, "audio_latent": clip.sound[: clip.past_sound].samples.movedim(2, 3)}
            )
            if (mask := clip.sound.mask) is not None and mask[:, :, clip.past_sound :].all():
                clip.sound = Track(clip.sound.samples)  # a mask would put clean sound where the model expects noise
        # A layout that is told the frame count can place a single picture at either end, and nothing else.
        places_clips = "frame_count" not in inspect.signature(h3.PackedLayout).parameters
        for cond in clip.every_cond:
            keyframes = [*past, *(cond.get("minimax_keyframes") or ())]
            if places_clips:
                cond["minimax_keyframes"] = keyframes
            else:
                cond["minimax_keyframes"] = None
                cond["minimax_refs"] = [*(cond.get("minimax_refs") or ()), *map(_block, keyframes)]
                clip.wrappers[WrappersMP.SAMPLER_SAMPLE] = _with_blocks_moved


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
