from comfy.model_patcher import ModelPatcher
from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker

from ..tiara.host.sampler import takes, timeline
from ..tiara.host.sampler.identity import stamp
from ..tiara.host.sampler.place import folder
from ..tiara.prompts.script import read_ranges
from . import widgets


class LoadTake(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_LoadTake",
            display_name="Load Take",
            category=widgets.CATEGORY,
            description="Opens a run that one of our samplers saved. Decode or redo a finished one; give an unfinished one to a sampler to go on.",
            search_aliases=["saved run", "resume", "load latent"],
            inputs=[
                io.Model.Input("model", tooltip="The model that made it."),
                io.Combo.Input("take", options=takes.names(), tooltip="A file in output/tiara_resume, newest first."),
            ],
            outputs=[
                io.Latent.Output(tooltip="The video as far as it got."),
                io.Int.Output(display_name="seed", tooltip="The seed that made it."),
                io.String.Output(display_name="script", tooltip="The script that made it, if there was one."),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, take: str, **_: object) -> tuple[int, int] | None:
        return stamp(folder().path / take) if take in takes.names() else None

    @classmethod
    def execute(cls, model: ModelPatcher, take: str) -> io.NodeOutput:
        loaded = takes.load(model, take)
        unknown = ExecutionBlocker("This take is from a release that did not record the seed. Disconnect seed.")
        return io.NodeOutput(loaded.latent, unknown if loaded.seed is None else loaded.seed, loaded.script)


class Redo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_Redo",
            display_name="Redo",
            category=widgets.CATEGORY,
            description="Marks stretches of a finished video for the Long Sampler or the Queue Sampler to make again. The rest is kept exactly.",
            search_aliases=["retake", "inpaint time", "regenerate segment"],
            inputs=[
                io.Latent.Input("samples", tooltip="A finished video, from a sampler or Load Take."),
                io.String.Input(
                    "ranges", default="4s-8s", tooltip="As in a script, with commas between: 4s-8s, 20s-end."
                ),
                io.Float.Input(
                    "fps",
                    default=0.0,
                    min=0.0,
                    max=240.0,
                    step=0.001,
                    tooltip="0 is the script's, or else the model's own.",
                ),
                widgets.number(
                    "strength",
                    1.0,
                    0.01,
                    1.0,
                    "The share of the sampler's steps to take again. Below 1, the stretch stays like the old one.",
                    advanced=False,
                ),
            ],
            outputs=[io.Latent.Output(tooltip="For a sampler's latent_image.")],
        )

    @classmethod
    def execute(cls, samples: timeline.Latent, ranges: str, fps: float = 0.0, strength: float = 1.0) -> io.NodeOutput:
        if not (found := read_ranges(ranges, "ranges")):
            raise ValueError("ranges is empty. Write what to make again, such as 4s-8s.")
        if timeline.REDO in samples:
            raise ValueError(
                "This video comes from another Redo. Write all the ranges in one, or put a sampler between."
            )
        if not 0 < strength <= 1 or fps < 0:
            raise ValueError("strength must lie above 0 and up to 1, and fps cannot be negative. Correct them.")
        return io.NodeOutput(samples | {timeline.REDO: timeline.Redo(found, fps, strength)})


NODES = [Redo, LoadTake]
