"""Lets a sampler find out, before it starts, whether the Decode Long after it could decode its result.

Decode Long asks for its latent only when it has its VAEs, and leaves them here meanwhile.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from comfy.sd import VAE
from comfy_execution.graph import DynamicPrompt
from comfy_execution.graph_utils import is_link
from comfy_execution.utils import get_executing_context
from torch import Tensor

from . import decode, sound
from .scratch import current_run

# Nodes that hand on a video latent of the same kind, and the input that brings it
_PASSES_ON = {
    **dict.fromkeys(["TiARA_LongSampler", "TiARA_QueueSampler", "TiARA_HistorySampler"], "latent_image"),
    **dict.fromkeys(["KSampler", "KSamplerAdvanced", "SamplerCustom", "SamplerCustomAdvanced"], "latent_image"),
    **dict.fromkeys(["TiARA_Redo", "TrimVideoLatent", "LatentUpscaleBy", "LTXVLatentUpsampler"], "samples"),
    **dict.fromkeys(["LTXVCropGuides", "LTXVImgToVideoInplace"], "latent"),
    "LTXVSeparateAVLatent": "av_latent",
    "LTXVConcatAVLatent": "video_latent",
}


@dataclass(frozen=True)
class Decoder:
    """The settings of a Decode Long node."""

    vae: VAE
    audio_vae: VAE | None
    has_track: bool  # a sound track takes the place of the latent's sound
    fps: float

    def check(self, samples: Tensor) -> None:
        video, *heard = samples.unbind() if samples.is_nested else [samples]
        decode.check(self.vae, video)
        if self.has_track:
            return
        if heard and self.audio_vae is None:
            raise ValueError(
                "This latent has sound. Connect the model's audio VAE to Decode Long's audio_vae, or a sound track to its audio."
            )
        if self.audio_vae is not None and not heard:
            raise ValueError(
                "Decode Long's audio_vae is connected, but this latent has no sound. Connect the latent that holds both."
            )
        if heard:
            sound.check(self.audio_vae, heard[0], decode.frame_count(self.vae, video.shape[2]), self.fps)


@dataclass(frozen=True)
class _Waiting:
    run: str
    decoder: Decoder
    sources: list[str]  # the nodes that its latent comes through, nearest first


_waiting: dict[str, _Waiting] = {}  # by the id of the Decode Long node


def _sources(graph: DynamicPrompt, node_id: str) -> Iterator[str]:
    link: Any = graph.get_node(node_id)["inputs"].get("samples")
    while is_link(link):
        yield link[0]
        node = graph.get_node(link[0])
        link = node["inputs"].get(_PASSES_ON.get(node["class_type"]))


def wait(graph: DynamicPrompt, node_id: str, decoder: Decoder) -> None:
    for stale in [key for key, each in _waiting.items() if each.run != current_run()]:
        del _waiting[stale]
    _waiting[node_id] = _Waiting(current_run(), decoder, list(_sources(graph, node_id)))


def stop_waiting(node_id: str) -> None:
    _waiting.pop(node_id, None)


def check(samples: Tensor) -> None:
    """`samples` has the shape of the running node's result. Its sound is checked only if no node lies between."""
    running = get_executing_context()
    for each in _waiting.values():
        if running is None or each.run != running.prompt_id or running.node_id not in each.sources:
            continue
        if running.node_id == each.sources[0]:
            each.decoder.check(samples)
        else:
            decode.check(each.decoder.vae, samples.unbind()[0] if samples.is_nested else samples)
