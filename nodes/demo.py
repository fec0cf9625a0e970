from comfy_api.latest import io

from ..tiara.host.media import demo
from . import widgets


class DemoModel(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_DemoModel",
            display_name="Demo Model",
            category=widgets.CATEGORY,
            description="A tiny bundled Wan model that draws one moving shape at 64 x 64. It needs no download and no GPU.",
            search_aliases=["test model", "tiny wan"],
            inputs=[
                widgets.choice(
                    "weights",
                    ["shared", "per_frame", "image_to_video", "image_to_video_4_steps"],
                    "shared was trained with one noise level per clip, like Wan; per_frame with one per frame, as History Guidance needs. image_to_video needs a start picture; with its LoRA it takes 4 steps at cfg 1.",
                    advanced=False,
                ),
            ],
            outputs=[
                io.Model.Output(tooltip="For Story or a sampler."),
                io.Clip.Output(tooltip="Its text encoder, which knows only the words on the help page."),
                io.Vae.Output(tooltip="For Decode Long, and for nodes that encode pictures."),
            ],
        )

    @classmethod
    def execute(cls, weights: str = "shared") -> io.NodeOutput:
        return io.NodeOutput(*demo.load(weights))


NODES = [DemoModel]
