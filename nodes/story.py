from copy import copy
from functools import cache
from typing import Any

import node_helpers
from comfy.model_patcher import ModelPatcher
from comfy.sd import CLIP, VAE
from comfy_api.latest import io
from comfy_extras.nodes_minimax_h3 import MiniMaxH3ReferenceToVideo
from torch import Tensor

from ..tiara.host.media import references, tokens
from ..tiara.host.models import family_of
from ..tiara.host.models.minimax import MINIMAX_H3
from ..tiara.host.patching import wrappers
from ..tiara.host.patching.scenes import Blend
from ..tiara.prompts.schedule import Schedule
from ..tiara.prompts.script import parse
from . import widgets
from .prompts import script_shown


def _reference_inputs() -> list[Any]:
    """As the host's own node has them."""
    inputs = [copy(each) for each in MiniMaxH3ReferenceToVideo.define_schema().inputs if each.id.startswith("ref_")]
    for each in inputs:
        each.optional, each.tooltip = (
            True,
            each.tooltip or "MiniMax H3's references, as on its Reference to Video node.",
        )
    return inputs


class Story(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_Story",
            display_name="Story",
            category=widgets.CATEGORY,
            description="Takes the place of the text encode nodes, and gives each frame and moment of sound its prompt from a timed script.",
            search_aliases=["prompt schedule", "prompt travel", "multi prompt", "timeline"],
            inputs=[
                io.Model.Input("model", tooltip="A video model."),
                io.Clip.Input("clip", tooltip="The model's text encoder."),
                widgets.script(),
                io.Float.Input(
                    "fps",
                    default=0.0,
                    min=0.0,
                    max=240.0,
                    step=0.001,
                    tooltip="Frames per second. 0 is the model's own.",
                ),
                io.Vae.Input("vae", optional=True, tooltip="The video VAE, for MiniMax H3's pictures and references."),
                io.Image.Input(
                    "pictures",
                    optional=True,
                    tooltip="The pictures that --picture counts. Without that flag: MiniMax H3's first frame, or its first and last.",
                ),
                widgets.negative(),
                widgets.transition(),
                widgets.seconds_per_prompt(),
                io.Latent.Input(
                    "latent", optional=True, tooltip="MiniMax H3's empty latent. Pictures are fitted to its size."
                ),
                io.Vae.Input("audio_vae", optional=True, tooltip="For MiniMax H3's reference sounds."),
                *_reference_inputs(),
            ],
            outputs=[
                io.Model.Output(tooltip="For the sampler or the guider."),
                io.Conditioning.Output(display_name="positive", tooltip="Each frame's prompt."),
                io.Conditioning.Output(display_name="negative", tooltip="The negative prompt, with the script's."),
                io.Int.Output(display_name="frames", tooltip="The script's length, for the sampler's length."),
                io.Float.Output(display_name="fps", tooltip="For Decode Long or Create Video."),
            ],
            hidden=[io.Hidden.prompt],
        )

    @classmethod
    def execute(
        cls, model: ModelPatcher, clip: CLIP, script: str, fps: float = 0.0, vae: VAE | None = None,
        pictures: Tensor | None = None, negative: str = "", transition: float = 1.0, seconds_per_prompt: float = 5.0,
        latent: dict[str, Any] | None = None, audio_vae: VAE | None = None, **reference_inputs: Any,
    ) -> io.NodeOutput:  # fmt: skip
        family = family_of(model.model, "Story", text=True)
        fps = family.checked_fps(model, fps)
        parsed = parse(script, fps, transition, seconds_per_prompt)
        has_references = any(isinstance(group, dict) and group for group in reference_inputs.values())
        is_storyboard = pictures is not None and any(prompt.directions.picture is not None for prompt in parsed.prompts)
        shown = references.Presentation()
        if has_references or (pictures is not None and not is_storyboard):
            if family is not MINIMAX_H3:
                raise ValueError(
                    f"{family.name} does not read pictures with its text. Pin one to a scene with --picture 1, or "
                    "disconnect them and connect positive and negative to the model's own image-to-video node."
                )
            shown = references.present(None if is_storyboard else pictures, reference_inputs, latent, vae, audio_vae)

        @cache
        def options(picture: int | None) -> dict[str, Any]:
            if picture is None or pictures is None or family is not MINIMAX_H3 or has_references:
                return shown.tokenize_options
            return references.present(pictures[picture : picture + 1], {}, latent, vae, None).tokenize_options

        prompts, _ = tokens.encode_script(clip, parsed, "repeat", negative, pictures, bool(family.sound), options)
        extras = shown.extras | ({"frame_rate": fps} if family.reads_fps else {})
        blend = Blend(prompts, Schedule(prompts.holds, "interpolate"))
        positive, against = (
            node_helpers.conditioning_set_values(each, extras) for each in (blend.conditioning(), blend.negative())
        )
        frames = family.grid.frames_covering(parsed.frames)
        return io.NodeOutput(
            wrappers.patched(model), positive, against, frames, fps, ui=script_shown(parsed, cls.hidden)
        )


NODES = [Story]
