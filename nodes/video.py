from pathlib import Path
from typing import Any
from uuid import uuid4

import folder_paths
from comfy_api.latest import InputImpl, io

from ..tiara.host.media import decode
from . import widgets


class DecodeLong(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_DecodeLong",
            display_name="Decode Long",
            category=widgets.CATEGORY,
            description="Decodes a video of any length in flat memory, for Save Video.",
            search_aliases=["vae decode video", "low memory decode"],
            inputs=[
                io.Latent.Input("samples", tooltip="A video latent."),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                widgets.fps(),
                widgets.whole("crf", 16, 0, 51, "H.264 quality: lower is better and larger."),
            ],
            outputs=[io.Video.Output()],
        )

    @classmethod
    def execute(cls, samples: dict[str, Any], vae: Any, fps: float, crf: int = 16) -> io.NodeOutput:
        if samples["samples"].is_nested:
            raise ValueError("This latent has sound too. Separate it first, and connect the video latent.")
        path = Path(folder_paths.get_temp_directory(), f"tiara_{uuid4().hex}.mp4")
        path.parent.mkdir(parents=True, exist_ok=True)
        decode.write_video(vae, samples["samples"], fps, crf, path)
        return io.NodeOutput(InputImpl.VideoFromFile(str(path)))


NODES = [DecodeLong]
