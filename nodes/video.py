from pathlib import Path
from typing import Any
from uuid import uuid4

import folder_paths
from comfy.sd import VAE
from comfy_api.latest import InputImpl, io

from ..tiara.host.media import decode, sound, writer
from ..tiara.host.sampler.timeline import CUTS, LOOP, resized_lead
from . import widgets


class DecodeLong(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_DecodeLong",
            display_name="Decode Long",
            category=widgets.CATEGORY,
            description="Decodes a video of any length, with its sound, in flat memory, for Save Video.",
            search_aliases=["vae decode video", "low memory decode"],
            inputs=[
                io.Latent.Input("samples", tooltip="A video latent, with or without sound."),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                widgets.fps(),
                widgets.whole("crf", 16, 0, 51, "H.264 quality: lower is better and larger."),
                io.Audio.Input(
                    "audio", optional=True, tooltip="A sound track to write as it is, in place of any in the latent."
                ),
                io.Vae.Input("audio_vae", optional=True, tooltip="Decodes the sound that LTX-2 or MiniMax H3 made."),
            ],
            outputs=[io.Video.Output()],
        )

    @classmethod
    def execute(
        cls, samples: dict[str, Any], vae: VAE, fps: float, crf: int = 16, audio: dict[str, Any] | None = None,
        audio_vae: VAE | None = None,
    ) -> io.NodeOutput:  # fmt: skip
        video, *heard = samples["samples"].unbind() if samples["samples"].is_nested else [samples["samples"]]
        leads = (
            {
                start: resized_lead(lead, video)
                for start, lead in samples.get(CUTS, {}).items()
                if start + lead.shape[2] < video.shape[2]
            }
            if video.ndim == 5
            else {}
        )
        chunks, frames = (
            decode.frames(vae, video, leads),
            decode.frame_count(vae, video.shape[2]) if video.ndim == 5 else 1,
        )
        if samples.get(LOOP) and frames > 1:  # its last frame is its first again
            chunks, frames = decode.first_frames(chunks, frames - 1, frames), frames - 1
        track: sound.Sound | None
        if audio is not None:
            track = sound.given(audio, len(video) * frames / fps)
        elif heard and audio_vae is None:
            raise ValueError(
                "This latent has sound. Connect the model's audio VAE to audio_vae, or a sound track to audio."
            )
        elif audio_vae is not None and not heard:
            raise ValueError(
                "audio_vae is connected, but this latent has no sound. Connect the latent that holds both."
            )
        else:
            track = sound.decoded(audio_vae, heard[0], frames, fps) if heard else None
        path = Path(folder_paths.get_temp_directory(), f"tiara_{uuid4().hex}.mp4")
        path.parent.mkdir(parents=True, exist_ok=True)
        writer.write_video(chunks, len(video) * frames, fps, track, crf, path)
        return io.NodeOutput(InputImpl.VideoFromFile(str(path)))


NODES = [DecodeLong]
