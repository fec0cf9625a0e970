from typing import Any

from comfy.sd import VAE
from comfy_api.latest import InputImpl, io

from ..tiara.host.media import decode, decoders, sound, writer
from ..tiara.host.media.scratch import SCRATCH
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
                io.Latent.Input("samples", lazy=True, tooltip="A video latent, with or without sound."),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                widgets.fps(),
                widgets.whole("crf", 16, 0, 51, "H.264 quality: lower is better and larger."),
                io.Audio.Input(
                    "audio",
                    optional=True,
                    lazy=True,
                    tooltip="A sound track to write as it is, in place of any in the latent.",
                ),
                io.Vae.Input("audio_vae", optional=True, tooltip="Decodes the sound that LTX-2 or MiniMax H3 made."),
            ],
            outputs=[io.Video.Output(tooltip="The video with its sound, for Save Video or Measure.")],
            hidden=[io.Hidden.dynprompt, io.Hidden.unique_id],
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> int:
        return SCRATCH.fingerprint()

    @classmethod
    def check_lazy_status(cls, vae: VAE, fps: float, audio_vae: VAE | None = None, **inputs: Any) -> list[str]:
        """The host brings the other inputs first, so a sampler can check them before it starts."""
        if inputs["samples"] is None:
            decoder = decoders.Decoder(vae, audio_vae, "audio" in inputs, fps)
            decoders.wait(cls.hidden.dynprompt, cls.hidden.unique_id, decoder)
        else:
            decoders.stop_waiting(cls.hidden.unique_id)
        return [name for name, value in inputs.items() if value is None]

    @classmethod
    def execute(
        cls, samples: dict[str, Any], vae: VAE, fps: float, crf: int = 16, audio: dict[str, Any] | None = None,
        audio_vae: VAE | None = None,
    ) -> io.NodeOutput:  # fmt: skip
        decoders.Decoder(vae, audio_vae, audio is not None, fps).check(samples["samples"])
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
        path, track = SCRATCH.new_file(), None
        if audio is not None:
            track = sound.given(audio, len(video) * frames / fps)
        elif heard:
            track = sound.spooled(sound.decoded(audio_vae, heard[0], frames, fps), path.parent)
        writer.write_video(chunks, len(video) * frames, fps, track, crf, path)
        return io.NodeOutput(InputImpl.VideoFromFile(str(path)))


NODES = [DecodeLong]
