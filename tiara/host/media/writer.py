"""Writes frames and sound into an MP4 file as they are decoded."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import comfy.model_management
import comfy.utils
from av.video.reformatter import ColorRange, Colorspace
from torch import Tensor

from .sound import Sound

BT709 = 1  # in FFmpeg's lists of matrices, primaries and transfers
AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)


class _SoundStream:
    def __init__(self, container: av.container.OutputContainer, sound: Sound) -> None:
        self.container, self.sound, self.written = container, sound, 0
        self.layout = av.AudioLayout(f"{sound.channels}c")
        rate = sound.rate if sound.rate in AAC_RATES else AAC_RATES[-1]  # the encoder resamples
        self.stream = container.add_stream("aac", rate=rate, layout=self.layout)

    def write_until(self, seconds: float) -> None:
        """Keeps level with the picture, or the muxer would hold one of them in memory."""
        while self.written < seconds * self.sound.rate and (piece := next(self.sound.pieces, None)) is not None:
            samples = piece.float().clamp(-1, 1).cpu().contiguous().numpy()
            frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout=self.layout)
            frame.sample_rate, frame.pts, frame.time_base = self.sound.rate, self.written, Fraction(1, self.sound.rate)
            self.container.mux(self.stream.encode(frame))
            self.written += frame.samples


def write_video(chunks: Iterator[Tensor], total: int, fps: float, sound: Sound | None, crf: int, path: Path) -> None:
    """`chunks` are [frames, height, width, 3] from 0 to 1, with `total` frames in all."""
    first, progress, written = next(chunks), comfy.utils.ProgressBar(total), 0
    options = {"crf": str(crf), "mbtree": "0"}  # with its macroblock tree, x264 does not repeat exactly
    try:
        with av.open(str(path), "w") as container:
            stream = container.add_stream("h264", rate=Fraction(fps).limit_denominator(1001), options=options)
            stream.height, stream.width = first.shape[1:3]
            stream.pix_fmt, codec = "yuv420p", stream.codec_context
            codec.colorspace = codec.color_primaries = codec.color_trc = BT709
            codec.color_range = ColorRange.MPEG
            audio = sound and _SoundStream(container, sound)
            for chunk in chain([first], chunks):
                comfy.model_management.throw_exception_if_processing_interrupted()
                if chunk.sum().isnan():
                    raise ValueError(
                        "The decoded frames hold values that are not numbers, so the video would be black. Start "
                        "ComfyUI with --fp32-vae. If that does not help, the latent has them: check the model's precision."
                    )
                for picture in (chunk[..., :3].clamp(0, 1) * 255).round().byte().contiguous().numpy():
                    frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
                    container.mux(
                        stream.encode(
                            frame.reformat(
                                format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
                            )
                        )
                    )
                written += len(chunk)
                if audio:
                    audio.write_until(written / fps)
                progress.update(len(chunk))
            container.mux(stream.encode(None))
            if audio:
                container.mux(audio.stream.encode(None))
    except BaseException:
        path.unlink(missing_ok=True)
        raise
