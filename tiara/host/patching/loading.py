"""What happens to a blend's conditioning when sampling starts."""

from collections.abc import Iterator, Sequence
from typing import Any

import comfy.conds
import torch
from comfy.samplers import CFGGuider

from ...prompts.lines import ScriptError
from ...sampling.timeline import TimeGrid
from ..models.text import TEXT_KEYS
from ..report import notify
from .context import Sampling, Video, context_of
from .frames import Frames
from .scenes import KEY, NEGATIVE, Blend, Scene


def without_hook(extras: dict[str, Any]) -> dict[str, Any]:
    """Ours is not needed once the wrappers are in place, and the host loads and patches weights again for any hook."""
    is_ours = "hooks" in extras and [hook.hook_id for hook in extras["hooks"].hooks] == [KEY]
    return {key: value for key, value in extras.items() if not (is_ours and key == "hooks")}


def load_texts(cond: dict[str, Any], guider: CFGGuider, sampling: Sampling, windows: Sequence[Frames]) -> None:
    """A run that stays in one hold gets that scene's own conditioning. In others, each model call chooses the texts."""
    cond["model_conds"] = dict(cond["model_conds"])
    blend: Blend = cond["model_conds"].pop(KEY).cond
    if "hooks" not in without_hook(cond):
        cond.pop("hooks", None)
    first, video = blend.prompts.scenes[0], sampling.video
    if not torch.equal(cond["cross_attn"], first.conditioning[0][0]):
        if cond["cross_attn"].any():
            raise ValueError(
                "A node after Prompt Blend or Story changed the text embedding, and that change cannot reach the other "
                "prompts. Apply it to each prompt first, and join them with Prompt Keyframe nodes."
            )
        return  # Conditioning Zero Out: all prompts are zero
    flagged = (hold.line for hold, own in zip(blend.prompts.holds, blend.prompts.directions, strict=False) if own)
    is_inspected = context_of(guider.model_options).observer is not None  # then the video is only a first window
    if not (video.retimed or is_inspected) and (line := next(flagged, None)):
        raise ScriptError(
            line,
            "this sampler cannot follow a flag or a LoRA tag. Use the Long Sampler, or the Queue Sampler's default preset.",
        )
    texts = video.texts_of(blend, sampling.family.grid)
    if id(blend) not in video.announced and not (cond.get(NEGATIVE) or is_inspected):
        video.announced.add(id(blend))
        notify(list(_notices(texts.blend, cond, guider, sampling)))
    frames = windows[0] if windows else Frames(range(video.latents))
    _swap(cond, first, texts.first_scene(frames))
    if texts.only_scene(frames):
        return
    sampling.texts[cond["uuid"]] = texts
    if not sampling.family.adapter.batches_texts:  # the host batches only conditionings whose constants are equal
        cond["model_conds"][KEY] = comfy.conds.CONDConstant(texts)


def reading(cond: dict[str, Any], video: Video, grid: TimeGrid, frames: Frames) -> list[Any]:
    """A conditioning as some frames read it: of a blend, only their own prompts."""
    own = {key: value for key, value in without_hook(cond).items() if key != "uuid"}
    if KEY not in cond["model_conds"]:
        return [own]
    own["model_conds"] = dict(own["model_conds"])
    blend: Blend = own["model_conds"].pop(KEY).cond
    embedding, extras = blend.prompts.scenes[0].conditioning[0]
    if not torch.equal(own["cross_attn"], embedding):
        return [own]
    of_first = {"cross_attn", *(key for key in TEXT_KEYS if own.get(key) is extras.get(key))}
    return [
        {key: value for key, value in own.items() if key not in of_first},
        *video.texts_of(blend, grid).reading(frames),
    ]


def _swap(cond: dict[str, Any], old: Scene, new: Scene) -> None:
    """What later nodes have set stays."""
    (_, before), (cond["cross_attn"], after) = old.conditioning[0], new.conditioning[0]
    for key in (after.keys() | TEXT_KEYS) - {"model_conds", "hooks"}:
        if cond.get(key) is before.get(key):
            cond.pop(key, None)
            cond |= {key: after[key]} if key in after else {}


def _notices(blend: Blend, cond: dict[str, Any], guider: CFGGuider, sampling: Sampling) -> Iterator[str]:
    prompts, family = blend.prompts, sampling.family
    last = family.grid.video_frame(sampling.video.latents - 1)
    for hold in [hold for hold in prompts.holds[1:] if hold.start > last][:10]:
        yield f"{hold.line} starts at frame {hold.start}, but the video ends at frame {last}. Make the video longer."
    fps = cond.get("frame_rate") or (family.fps if family.sound else prompts.fps)
    if len(prompts.holds) > 1 and abs(fps - prompts.fps) > 0.01:
        yield f"The script was timed at {prompts.fps:g} fps, but the model runs at {fps:g}. Give both the same fps."
    if prompts.has_negatives and guider.cfg == 1:
        yield "The script has a negative prompt, which is not used at cfg 1 or by Basic Guider."
    elif prompts.has_negatives and not any(NEGATIVE in each for group in guider.conds.values() for each in group):
        yield "The script's negative prompt is not used. Connect the negative output of Story or Prompt Blend to the sampler."
