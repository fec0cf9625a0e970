from typing import Any

from comfy.model_patcher import ModelPatcher
from comfy_api.latest import io, ui
from comfy_execution.graph_utils import ExecutionBlocker
from torch import Tensor

from ..tiara.host.media import language, tokens
from ..tiara.host.patching import wrappers
from ..tiara.host.patching.frames import StepRange
from ..tiara.host.patching.scenes import Blend, Prompts
from ..tiara.host.report import notify
from ..tiara.prompts import align, organize, reader, schedule, speech
from ..tiara.prompts.prompt import SHARED
from ..tiara.prompts.script import Script, component_names, parse
from ..tiara.prompts.split import COMPONENTS, has_separator, parts_of
from . import widgets

SCRIPT = io.Custom("TIARA_SCRIPT")
PROMPTS = io.Custom("TIARA_PROMPTS")
SAVED_AT_FPS = ("CreateVideo", "TiARA_DecodeLong", "SaveWEBM", "SaveAnimatedWEBP")
STANDARD = ", ".join(COMPONENTS)


def _components() -> Any:
    return io.String.Input(
        "components",
        default=STANDARD,
        optional=True,
        advanced=True,
        tooltip="The parts of a prompt, in order. Names of your own are filled with $ or by a language model.",
    )


def _shown(notices: list[str] | tuple[str, ...]) -> ui.PreviewText:
    notify(notices)
    return ui.PreviewText("\n".join(notices))


def script_shown(script: Script, hidden: Any) -> dict[str, Any]:
    """A node's notices, and what its timeline needs."""
    savers = [node for node in ((hidden and hidden.prompt) or {}).values() if node["class_type"] in SAVED_AT_FPS]
    rates, notices = [node["inputs"].get("fps") for node in savers], list(script.notices)
    if rates and all(isinstance(fps, int | float) and fps != script.fps for fps in rates):
        notices.append(
            f"The script is timed at {script.fps:g} fps, but the video is saved at {min(rates):g}. Wire this node's fps there."
        )
    if speech.seconds_spoken(" ".join(part.text for part in script.prompts[-1].parts if part.component == SHARED)):
        notices += ["The shared text has dialogue, so every scene would say it. Move it to one scene."][
            : len(script.prompts) - 1
        ]
    return _shown(notices).as_dict() | {"tiara_script": (script.normal_form(),), "tiara_fps": (script.fps,)}


class PromptSplit(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_PromptSplit",
            display_name="Prompt Split",
            category=widgets.CATEGORY,
            description="Reads a timed script and finds each prompt's subject, action, place, time and quality.",
            search_aliases=["prompt schedule", "prompt travel", "multi prompt"],
            inputs=[
                widgets.script(),
                widgets.fps(),
                widgets.transition(),
                widgets.seconds_per_prompt(),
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
                SCRIPT.Output(display_name="script", tooltip="For Prompt Align."),
                io.String.Output(
                    display_name="normal form", tooltip="The script as it was read, with its times in frames."
                ),
                io.Int.Output(
                    display_name="frames", tooltip="The script's length, for the sampler or the empty latent."
                ),
                io.Float.Output(display_name="fps", tooltip="For Decode Long or Create Video."),
            ],
            hidden=[io.Hidden.prompt],
        )

    @classmethod
    def execute(cls, script: str, fps: float, components: str = STANDARD, **options: Any) -> io.NodeOutput:
        parsed = parse(script, fps, components=component_names(components), **options)
        return io.NodeOutput(parsed, parsed.normal_form(), parsed.frames, fps, ui=script_shown(parsed, cls.hidden))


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
                widgets.script(),
                io.String.Input(
                    "language_model",
                    default="Qwen/Qwen3-4B-Instruct-2507",
                    tooltip="A folder, or a Hugging Face name to download (8 GB for the default). Leave it empty to use only the instruction output.",
                ),
                _components(),
            ],
            outputs=[
                io.String.Output(
                    display_name="script", tooltip="The script with its components marked, for Prompt Split or Story."
                ),
                io.String.Output(
                    display_name="instruction",
                    tooltip="For another language model node, whose answer goes to Prompt Split's organized.",
                ),
            ],
        )

    @classmethod
    def execute(cls, script: str, language_model: str, components: str = STANDARD) -> io.NodeOutput:
        names, (entries, notices) = component_names(components), reader.read(script)
        if len({time.unit for entry in entries for time in (entry.start, entry.end) if time and time.value}) < 2:
            parse(script, 240, components=names)  # with one unit, a mistake is one at any fps, so it is named here
        prompts = [parts_of(entry, names) for entry in entries]
        plain = [index for index, entry in enumerate(entries) if entry.text and not has_separator(entry.text, names)]
        if plain and (name := language_model.strip().strip('"')):
            for index, answer in zip(
                plain, language.ask(name, [entries[index].text for index in plain], names), strict=True
            ):
                prompts[index] = organize.accept(answer, entries[index], names, notices)
        return io.NodeOutput(
            organize.write_script(entries, prompts, names), organize.instruction(entries, names), ui=_shown(notices)
        )


class PromptAlign(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_PromptAlign",
            display_name="Prompt Align",
            category=widgets.CATEGORY,
            description="Encodes each prompt as it was typed, and notes where its components lie, so that a transition can match them.",
            search_aliases=["encode script", "token table", "text encode"],
            inputs=[
                io.Clip.Input("clip", tooltip="The model's text encoder."),
                SCRIPT.Input("script", tooltip="From Prompt Split."),
                io.Combo.Input(
                    "padding",
                    options=list(align.PADDINGS),
                    default="repeat",
                    tooltip="In a transition, repeat lines a short component up with a long one by repeating its encoded tokens; blank fades the extra tokens in; none mixes what is read from each prompt. The two in_text choices are the paper's: they reorder and pad the text itself.",
                ),
                widgets.negative(),
                io.Image.Input("pictures", optional=True, tooltip="The pictures that the script's --picture counts."),
            ],
            outputs=[
                PROMPTS.Output(display_name="prompts", tooltip="For Prompt Blend."),
                io.String.Output(
                    display_name="token table", tooltip="The tokens in each component of each prompt, as text."
                ),
            ],
        )

    @classmethod
    def execute(
        cls, clip: Any, script: Script, padding: str, negative: str = "", pictures: Tensor | None = None
    ) -> io.NodeOutput:
        if pictures is not None and all(prompt.directions.picture is None for prompt in script.prompts):
            raise ValueError("pictures is connected, but no scene uses one. Write --picture 1 after a scene's text.")
        prompts, tables = tokens.encode_script(clip, script, padding, negative, pictures)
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
                widgets.transition(),
                PROMPTS.Input("prompts", optional=True, tooltip="The Prompt Keyframe before this one."),
            ],
            outputs=[
                PROMPTS.Output(display_name="prompts", tooltip="For the next Prompt Keyframe, or for Prompt Blend.")
            ],
        )

    @classmethod
    def execute(
        cls, conditioning: Any, seconds: float, fps: float, transition: float = 1.0, prompts: Prompts | None = None
    ) -> io.NodeOutput:
        return io.NodeOutput(
            (prompts or Prompts((), (), fps)).with_keyframe(conditioning, round(seconds * fps), round(transition * fps))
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
                    default=0.0,
                    min=0.0,
                    max=1.0,
                    step=0.01,
                    tooltip="From this part of sampling, every layer gets the blend. The paper's method uses a range such as 0.1 to 0.3.",
                ),
                io.Float.Input(
                    "end_percent",
                    default=1.0,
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
                io.Model.Input(
                    "model",
                    optional=True,
                    tooltip="Pass the model through this node to the sampler. Otherwise the conditioning brings a hook, for which ComfyUI loads the model again.",
                ),
            ],
            outputs=[
                io.Conditioning.Output(tooltip="Each frame's prompt, for the sampler's positive."),
                io.Conditioning.Output(display_name="negative", tooltip="Each frame's negative prompt."),
                io.Model.Output(tooltip="For the sampler or the guider. It needs the model input."),
            ],
        )

    @classmethod
    def execute(
        cls,
        prompts: Prompts,
        start_percent: float,
        end_percent: float,
        from_layer: int,
        blend_on: str = "encoder_output",
        model: ModelPatcher | None = None,
        **options: str,
    ) -> io.NodeOutput:
        timing = schedule.Schedule(prompts.holds, **options)
        layer = None if from_layer < 0 else from_layer
        blend = Blend(prompts, timing, StepRange(start_percent, end_percent), layer, blend_on == "input_embeddings")
        positive, negative = blend.conditioning(), blend.negative()
        if model is None:
            return io.NodeOutput(
                wrappers.with_hook(positive),
                negative,
                ExecutionBlocker("Connect a model to Prompt Blend's model input."),
            )
        return io.NodeOutput(positive, negative, wrappers.patched(model))


NODES = [PromptSplit, PromptOrganize, PromptAlign, PromptKeyframe, PromptBlend]
