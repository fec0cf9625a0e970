from typing import Any

from comfy_api.latest import io, ui

from ..tiara.host.media import language, tokens
from ..tiara.host.patching import wrappers
from ..tiara.host.patching.blend import Blend, Prompts
from ..tiara.host.patching.frames import StepRange
from ..tiara.host.report import notify
from ..tiara.prompts import align, organize, reader, schedule
from ..tiara.prompts.script import Script, component_names, parse
from ..tiara.prompts.split import COMPONENTS, components_of, has_separator
from . import widgets

SCRIPT = io.Custom("TIARA_SCRIPT")
PROMPTS = io.Custom("TIARA_PROMPTS")
STANDARD = ", ".join(COMPONENTS)


def _script() -> Any:
    return io.String.Input(
        "script",
        multiline=True,
        dynamic_prompts=False,
        placeholder="0s: a fox walks in the snow at dawn\n5s: a fox sleeps in the snow at night",
        tooltip="One prompt per line, each after a time such as 5s: or a range such as 0s-4s:.",
    )


def _components() -> Any:
    return io.String.Input(
        "components",
        default=STANDARD,
        optional=True,
        advanced=True,
        tooltip="The parts of a prompt, in order. Names of your own are filled with $ or by a language model.",
    )


def _transition() -> Any:
    return widgets.number(
        "transition", 1.0, 0.0, 600.0, "Seconds of blending before a prompt that has only a start time.", advanced=False
    )


def _shown(notices: list[str] | tuple[str, ...]) -> ui.PreviewText:
    notify(notices)
    return ui.PreviewText("\n".join(notices))


class PromptSplit(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_PromptSplit",
            display_name="Prompt Split",
            category=widgets.CATEGORY,
            description="Reads a timed script and splits each prompt into subject, action, place, time and quality.",
            search_aliases=["prompt schedule", "prompt travel", "multi prompt"],
            inputs=[
                _script(),
                widgets.fps(),
                _transition(),
                widgets.number(
                    "seconds_per_prompt",
                    5.0,
                    0.1,
                    3600.0,
                    "How long an untimed prompt lasts, and a last prompt with no end.",
                    advanced=False,
                ),
                io.String.Input("style", default="", optional=True, tooltip="Text to add to every prompt."),
                _components(),
                io.String.Input(
                    "organized",
                    optional=True,
                    force_input=True,
                    tooltip="A language model's answer to Prompt Organize's instruction. It is checked against the script.",
                ),
            ],
            outputs=[
                SCRIPT.Output(display_name="script"),
                io.String.Output(display_name="normal form"),
                io.Int.Output(display_name="frames"),
            ],
        )

    @classmethod
    def execute(cls, script: str, fps: float, components: str = STANDARD, **options: Any) -> io.NodeOutput:
        parsed = parse(script, fps, components=component_names(components), **options)
        shown = _shown(parsed.notices).as_dict() | {"tiara_script": (parsed.normal_form(),)}
        return io.NodeOutput(parsed, parsed.normal_form(), parsed.frames, ui=shown)


class PromptOrganize(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_PromptOrganize",
            display_name="Prompt Organize",
            category=widgets.CATEGORY,
            description="Has a language model split a script's prompts into components, for Prompt Split.",
            search_aliases=["llm", "language model", "split prompt"],
            inputs=[
                _script(),
                io.String.Input(
                    "language_model",
                    default="Qwen/Qwen3-4B-Instruct-2507",
                    tooltip="A folder, or a Hugging Face name to download (8 GB for the default). Leave it empty to use only the instruction output.",
                ),
                _components(),
            ],
            outputs=[io.String.Output(display_name="script"), io.String.Output(display_name="instruction")],
        )

    @classmethod
    def execute(cls, script: str, language_model: str, components: str = STANDARD) -> io.NodeOutput:
        names, (entries, notices) = component_names(components), reader.read(script)
        prompts = [components_of(entry, names) for entry in entries]
        plain = [index for index, entry in enumerate(entries) if not has_separator(entry.text)]
        if plain and (name := language_model.strip().strip('"')):
            for index, answer in zip(
                plain, language.ask(name, [entries[index].text for index in plain], names), strict=True
            ):
                prompts[index] = organize.accept(answer, entries[index], names, notices)
        return io.NodeOutput(
            organize.write_script(entries, prompts), organize.instruction(entries, names), ui=_shown(notices)
        )


class PromptAlign(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_PromptAlign",
            display_name="Prompt Align",
            category=widgets.CATEGORY,
            description="Pads each component to the same number of tokens in every prompt, and encodes the prompts.",
            search_aliases=["encode script", "token table", "text encode"],
            inputs=[
                io.Clip.Input("clip", tooltip="The model's text encoder."),
                SCRIPT.Input("script", tooltip="From Prompt Split."),
                io.Combo.Input(
                    "padding",
                    options=list(align.PADDINGS),
                    default="repeat",
                    tooltip="repeat fills a short component with its own tokens, blank with commas; none leaves prompts unaligned.",
                ),
            ],
            outputs=[PROMPTS.Output(display_name="prompts"), io.String.Output(display_name="token table")],
        )

    @classmethod
    def execute(cls, clip: Any, script: Script, padding: str) -> io.NodeOutput:
        prompts, tables = tokens.encode_script(clip, script, padding)
        text = "\n\n".join(f"{name}\n{align.table(rows)}" for name, rows in tables.items())
        return io.NodeOutput(prompts, text, ui={"tiara_tokens": list(tables.items())})


class PromptKeyframe(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_PromptKeyframe",
            display_name="Prompt Keyframe",
            category=widgets.CATEGORY,
            description="Gives an existing conditioning a time. Chain one for each prompt, and end in Prompt Blend.",
            search_aliases=["timed conditioning", "prompt at time"],
            inputs=[
                io.Conditioning.Input("conditioning", tooltip="One encoded prompt."),
                io.Float.Input(
                    "seconds", default=0.0, min=0.0, max=86400.0, step=0.01, tooltip="From when it is fully in force."
                ),
                widgets.fps(),
                _transition(),
                PROMPTS.Input("prompts", optional=True, tooltip="The Prompt Keyframe before this one."),
            ],
            outputs=[PROMPTS.Output(display_name="prompts")],
        )

    @classmethod
    def execute(
        cls, conditioning: Any, seconds: float, fps: float, transition: float = 1.0, prompts: Prompts | None = None
    ) -> io.NodeOutput:
        return io.NodeOutput(
            (prompts or Prompts((), ())).with_keyframe(conditioning, round(seconds * fps), round(transition * fps))
        )


class PromptBlend(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_PromptBlend",
            display_name="Prompt Blend",
            category=widgets.CATEGORY,
            description="A conditioning that gives every frame its own prompt. Connect it where a CLIP Text Encode would go.",
            search_aliases=["prompt transition", "prompt interpolation", "scheduled conditioning"],
            inputs=[
                PROMPTS.Input("prompts", tooltip="From Prompt Align or Prompt Keyframe."),
                io.Float.Input(
                    "start_percent",
                    default=0.1,
                    min=0.0,
                    max=1.0,
                    step=0.01,
                    tooltip="From this part of sampling, every layer gets the blend.",
                ),
                io.Float.Input(
                    "end_percent",
                    default=0.3,
                    min=0.0,
                    max=1.0,
                    step=0.01,
                    tooltip="Up to this part of sampling, every layer gets the blend.",
                ),
                io.Int.Input(
                    "from_layer",
                    default=-1,
                    min=-1,
                    max=999,
                    tooltip="Layers from this one on get the blend at every step. -1 is a U-Net's decoder, or the later half of a transformer.",
                ),
                widgets.choice(
                    "method",
                    schedule.METHODS,
                    "promptblend uses the steps and layers above; interpolate blends everywhere; switch cuts; motion_injection keeps the first prompt outside those steps and layers.",
                ),
                widgets.choice("easing", list(schedule.EASINGS), "How the blend moves through a transition."),
                widgets.choice(
                    "blend_on",
                    ["encoder_output", "input_embeddings"],
                    "input_embeddings costs one pass of the text encoder for each latent frame in a transition.",
                ),
            ],
            outputs=[io.Conditioning.Output()],
        )

    @classmethod
    def execute(
        cls,
        prompts: Prompts,
        start_percent: float,
        end_percent: float,
        from_layer: int,
        blend_on: str = "encoder_output",
        **options: str,
    ) -> io.NodeOutput:
        timing = schedule.Schedule(prompts.holds, **options)
        layer = None if from_layer < 0 else from_layer
        return io.NodeOutput(
            wrappers.blended(
                Blend(prompts, timing, StepRange(start_percent, end_percent), layer, blend_on == "input_embeddings")
            )
        )


NODES = [PromptSplit, PromptOrganize, PromptAlign, PromptKeyframe, PromptBlend]
