"""Short forms for the inputs that nodes have beyond their main ones. API calls may leave these out."""

from collections.abc import Sequence
from typing import Any

from comfy_api.latest import io

from ..tiara.host.sampler.timeline import MAX_FRAMES as MAX_LENGTH

CATEGORY = "TiARA"
MAX_FRAMES = 16384
WINDOW_TIP = "Video frames that the model sees at once. 0 is the first clip's length if length is set, and otherwise what the model was trained on."


def whole(name: str, default: int, low: int, high: int, tooltip: str, advanced: bool = True) -> Any:
    return io.Int.Input(name, default=default, min=low, max=high, tooltip=tooltip, optional=True, advanced=advanced)


def number(
    name: str, default: float, low: float, high: float, tooltip: str, advanced: bool = True, step: float = 0.01
) -> Any:
    return io.Float.Input(
        name, default=default, min=low, max=high, step=step, tooltip=tooltip, optional=True, advanced=advanced
    )


def choice(name: str, options: Sequence[str], tooltip: str, advanced: bool = True) -> Any:
    """The first option is the default."""
    return io.Combo.Input(
        name, options=list(options), default=options[0], tooltip=tooltip, optional=True, advanced=advanced
    )


def switch(name: str, default: bool, tooltip: str) -> Any:
    return io.Boolean.Input(name, default=default, tooltip=tooltip, optional=True, advanced=True)


def fps() -> Any:
    return io.Float.Input(
        "fps",
        default=16.0,
        min=1.0,
        max=240.0,
        step=0.001,
        tooltip="The video's frames per second: 16 for Wan 2.1, 24 or 25 for most others.",
    )


def script() -> Any:
    return io.String.Input(
        "script",
        multiline=True,
        dynamic_prompts=False,
        placeholder="0s: a fox walks in the snow at dawn\n5s: a fox sleeps in the snow at night",
        tooltip="Each prompt after a time such as 5s: or a range such as 0s-4s:. Text before and after them is shared by all.",
    )


def transition() -> Any:
    tooltip = "Seconds of blending before a prompt that has only a start time."
    return number("transition", 1.0, 0.0, 600.0, tooltip, advanced=False)


def seconds_per_prompt() -> Any:
    tooltip = "How long an untimed prompt lasts, and a last prompt with no end."
    return number("seconds_per_prompt", 5.0, 0.1, 3600.0, tooltip, advanced=False)


def negative() -> Any:
    tooltip = "What to steer away from in every scene. The script's --neg and Negative prompt: add to it."
    return io.String.Input("negative", default="", optional=True, tooltip=tooltip)


def window() -> Any:
    return io.Int.Input(
        "window",
        default=81,
        min=2,
        max=MAX_FRAMES,
        tooltip="Video frames that the model sees at once. Use the length it was trained on: 81 for Wan, 29 for the demo model.",
    )


def seed() -> Any:
    return io.Int.Input(
        "seed",
        default=0,
        min=0,
        max=2**64 - 1,
        control_after_generate=io.ControlAfterGenerate.fixed,
        tooltip="The same seed gives the same video.",
    )


def length() -> Any:
    tooltip = "Video frames in all. The latent and the conditioning then describe the first clip. 0 is the latent's own length."
    return whole("length", 0, 0, MAX_LENGTH, tooltip, advanced=False)


def vae() -> Any:
    tooltip = "The video VAE. Pictures, loops and cuts need it, and image-to-video models continue best with it."
    return io.Vae.Input("vae", optional=True, tooltip=tooltip)


def svi() -> Any:
    tooltip = (
        "Continue as the Stable Video Infinity 2 Pro LoRAs expect. auto does so if a LoRA has SVI and Pro in its name."
    )
    return choice("svi", ["auto", "on", "off"], tooltip)


def resume() -> Any:
    tooltip = "Save the work under output/tiara_resume, and reuse all of it that a later run still needs."
    return switch("resume", True, tooltip)


def memory() -> Any:
    return choice(
        "memory",
        ["auto", "characters", "off"],
        "auto holds each scene's colours, and brings a subject back after a --cut. characters leaves the colours free, for light that changes slowly inside one scene. The fifo and miga presets have no memory.",
    )


def directing() -> list[Any]:
    only = (
        "A range such as 10s-20s, to render just that. Its windows are reused for the whole film. Empty is all of it."
    )
    return [
        switch("loop", False, "Lead the video and its prompts back to the first frame. It needs the vae."),
        io.String.Input("only", default="", optional=True, advanced=True, tooltip=only),
        switch("script_follows_clip", False, "When going on from a clip, count the script's times from its end."),
    ]
