"""Films from Story and the Long Sampler, on the demo weights and on tiny models, as if in a graph."""

from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace

import torch
import vaes
from comfy_execution.graph import DynamicPrompt
from comfy_extras import nodes_lt, nodes_lt_audio, nodes_minimax_h3, nodes_wan
from comfyui_tiara.nodes import long_sampler, story
from comfyui_tiara.tiara.host.media import demo
from drive import node, parts, stock, tracks
from encoders import Rows
from kinds import KINDS

PICTURES = (
    torch.rand(3, 8, 8, 3, generator=torch.Generator().manual_seed(0)).repeat_interleave(4, 1).repeat_interleave(4, 2)
)
GRAPH = {"1": {"class_type": "TiARA_LongSampler", "inputs": {}}, "2": {"class_type": "TiARA_DecodeLong", "inputs": {}}}
CALLS = []  # not in a closure, where it would count as part of the model


def in_graph(kind, graph=GRAPH, key="1"):
    return type("InGraph", (kind,), {"hidden": SimpleNamespace(dynprompt=DynamicPrompt(graph), unique_id=key)})


def _count(apply, call):
    CALLS.append(call)
    return apply(call["input"], call["timestep"], **call["c"])


@cache
def loaded(name):
    if name in KINDS:
        return KINDS[name].case.model, Rows(name), KINDS[name].vae
    return demo.load(name)


@dataclass
class Film:
    latent: dict
    calls: list
    frames: int

    @property
    def tracks(self):
        return tracks(self.latent)

    def equals(self, other):
        return all(map(torch.equal, self.tracks, other.tracks))


def film(name, script, latent=None, saves=True, steps=2, seed=1, model=None, denoise=1.0, **settings):
    own, clip, vae = loaded(name)
    pictures = {"pictures": PICTURES, "vae": vae} if "--picture" in script else {}
    model, positive, negative, frames, fps = stock(story.Story, model or own, clip, script, **pictures)
    model.set_model_unet_function_wrapper(_count)
    if name == "minimax":
        first = stock(nodes_minimax_h3.EmptyMiniMaxH3LatentAV, 32, 32, 90)[0]
    elif name == "ltx2":
        audio = stock(nodes_lt_audio.LTXVEmptyLatentAudio, 97, fps, 1, vaes.ltx_sound())[0]
        first = stock(nodes_lt.LTXVConcatAVLatent, stock(nodes_lt.EmptyLTXVLatentVideo, 32, 32, 97)[0], audio)[0]
    elif name == "wan_5b":
        first = stock(nodes_wan.Wan22ImageToVideoLatent, vae, 32, 32, 49, 1, PICTURES[2:])[0]
    elif name == "wan_vace":
        positive, negative, first, _ = stock(nodes_wan.WanVaceToVideo, positive, negative, vae, 32, 32, 49, 1, 1.0)
    else:
        start = None if name in ("wan", "shared") else PICTURES[2:]
        positive, negative, first = stock(nodes_wan.WanImageToVideo, positive, negative, vae, 32, 32, 49, 1, start)
    CALLS.clear()
    inputs = parts(model, positive, negative, steps=steps, seed=seed, denoise=denoise) | {"length": frames, "vae": vae}
    kind = in_graph(long_sampler.LongSampler) if saves else long_sampler.LongSampler
    return Film(node(kind, **inputs | settings, latent_image=latent or first), CALLS.copy(), frames)
