"""MiniMax H3's pictures and references, which its text encoder reads along with each prompt."""

from dataclasses import dataclass, field
from typing import Any

from comfy.sd import VAE
from comfy_extras import nodes_minimax_h3 as h3
from torch import Tensor

from ..models.text import Conditioning


@dataclass
class Presentation:
    """Stands in for the text encoder while the host's own node prepares the pictures, so that it does so only once."""

    tokenize_options: dict[str, Any] = field(default_factory=dict)
    extras: dict[str, Any] = field(default_factory=dict)  # of the conditioning

    def tokenize(self, _: str, **options: Any) -> None:
        self.tokenize_options = options

    def encode_from_tokens_scheduled(self, _: None) -> Conditioning:
        return [[None, {}]]


def _clip_size(latent: dict[str, Any] | None, picture: Tensor | None) -> dict[str, int]:
    if latent is not None:
        if not latent["samples"].is_nested:
            raise ValueError("latent is not MiniMax H3's. Connect Empty MiniMax H3 AV Latent.")
        latents, height, width = latent["samples"].unbind()[0].shape[2:]
        return {"width": 16 * width, "height": 16 * height, "length": (latents - 2) // 5 * 17 + 5}
    height, width = (768, 1344) if picture is None else picture.shape[1:3]
    if width * height > h3.MAX_PIXELS or width % h3.CANVAS_MULTIPLE or height % h3.CANVAS_MULTIPLE:
        width, height = h3.adapt_canvas(width, height)
    return {"width": width, "height": height, "length": 124}


def present(
    pictures: Tensor | None,
    references: dict[str, Any],
    latent: dict[str, Any] | None,
    vae: VAE | None,
    audio_vae: VAE | None,
) -> Presentation:
    """`references` are the inputs of MiniMax H3 Reference to Video whose names start with ref_."""
    if vae is None:
        raise ValueError("Pictures and references need the video VAE. Connect it to vae.")
    found, size = Presentation(), _clip_size(latent, pictures)
    if pictures is None:
        if audio_vae is None and (references.get("ref_audios") or references.get("ref_video_audios")):
            raise ValueError("A reference sound needs the audio VAE. Connect it to audio_vae.")
        made = h3.MiniMaxH3ReferenceToVideo.execute(found, vae, audio_vae, "", **size, **references)
    elif len(pictures) > 2 or any(isinstance(group, dict) and group for group in references.values()):
        raise ValueError(
            "pictures takes a first frame, or a first and a last, and MiniMax H3 takes either those or references. "
            "Connect reference pictures to ref_images, and leave pictures empty."
        )
    elif len(pictures) == 2 and latent is None:
        raise ValueError("A last frame needs the clip's length. Connect Empty MiniMax H3 AV Latent to latent.")
    else:
        ends = dict(zip(("first_frame", "last_frame"), pictures.split(1), strict=False))
        made = h3.MiniMaxH3ImageToVideo.execute(found, vae, "", **size, **ends)
    found.extras = made.args[0][0][1]
    return found
