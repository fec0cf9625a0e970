"""Counts the loads of each network on a card that holds only one, against the stock nodes that do the same job."""

from collections import Counter
from copy import copy

import comfy.model_management
import pytest
import torch
import vaes
from comfy.cli_args import args
from comfy.model_patcher import ModelPatcher
from comfy_extras import nodes_audio, nodes_lt, nodes_lt_audio, nodes_minimax_h3, nodes_wan
from comfyui_tiara.nodes import long_sampler, samplers, story, video
from drive import advanced, node, parts, stock, tiara
from encoders import Rows
from films import PICTURES, in_graph
from kinds import KINDS

import nodes as core

CARD = torch.device("cpu", 1)  # the host makes room only on a device other than the plain CPU
TEXTS = ["a fox", "an owl", "a fox at dawn"]

pytestmark = pytest.mark.skipif(not args.cpu, reason="its card is the CPU under another name")


class Card:
    def __init__(self):
        self.loads, self.names = Counter(), {}

    def patcher(self, name, patcher):
        patcher = patcher.clone()
        patcher.load_device, self.names[id(patcher.model)] = CARD, name
        return patcher

    def vae(self, name, vae):
        vae = copy(vae)
        vae.patcher = self.patcher(name, vae.patcher)
        return vae

    def clip(self, name):
        patcher = self.patcher("text", ModelPatcher(torch.nn.Linear(1, 1), CARD, torch.device("cpu")))

        class Loaded(Rows):
            def encode_from_tokens_scheduled(self, tokens):
                comfy.model_management.load_models_gpu([patcher])  # as the host's CLIP does
                return super().encode_from_tokens_scheduled(tokens)

        return Loaded(name)

    def count(self, job):
        comfy.model_management.free_memory(1e30, CARD)
        self.loads = Counter()
        job()
        return self.loads


@pytest.fixture
def card(monkeypatch):
    card, load, free = Card(), ModelPatcher.load, comfy.model_management.get_free_memory

    def counted(patcher, *given, **options):
        card.loads[card.names[id(patcher.model)]] += 1
        return load(patcher, *given, **options)

    monkeypatch.setattr(ModelPatcher, "load", counted)
    monkeypatch.setattr(
        comfy.model_management,
        "get_free_memory",
        lambda device=None, torch_free_too=False: (
            0 if device == CARD and not torch_free_too else free(device, torch_free_too)
        ),
    )
    comfy.model_management.unload_all_models()
    yield card
    comfy.model_management.free_memory(1e30, CARD)


def encode(clip, text):
    return core.CLIPTextEncode().encode(clip, text)[0]


@pytest.mark.parametrize("sampler", ["long", "queue"])
@pytest.mark.parametrize("experts", [1, 2])
def test_wan_from_a_picture(card, sampler, experts):
    case, clip, vae = KINDS["wan22_i2v"].case, card.clip("wan"), card.vae("vae", KINDS["wan22_i2v"].vae)
    models = [card.patcher(f"model {index}", case.build()) for index in range(experts)]

    def started(prompt, picture):
        return stock(nodes_wan.WanImageToVideo, prompt, prompt, vae, 32, 32, 33, 1, picture)[::2]

    def chain():
        picture = PICTURES[:1]
        for prompt in [encode(clip, text) for text in TEXTS]:
            positive, latent = started(prompt, picture)
            for model in models:
                latent = advanced(parts(model, positive, steps=1), latent)
            picture = core.VAEDecode().decode(vae, latent)[0][-1:]

    def ours():
        script = "\n".join(f"{2 * index}s-{2 * index + 1.9}s: {text}" for index, text in enumerate(TEXTS))
        model, prompt, *_ = stock(story.Story, tiara(models[0]), clip, script)
        positive, latent = started(prompt, PICTURES[:1])
        inputs = {"latent_image": latent, "length": 97, "vae": vae}
        if sampler == "long":
            inputs |= parts(model, positive, steps=2)
            if experts == 2:
                sigmas, low = inputs["sigmas"], parts(models[1], positive)["guider"]
                inputs |= {"sigmas": sigmas[:2], "low_noise_sigmas": sigmas[1:], "low_noise_guider": low}
        else:
            inputs |= {"model": model, "positive": positive, "negative": positive, "steps": 4, "cfg": 1.0, "window": 0}
            inputs |= {"low_noise_model": models[1], "low_noise_below": 0.95} if experts == 2 else {}
        made = node(in_graph(long_sampler.LongSampler if sampler == "long" else samplers.QueueSampler), **inputs)
        node(video.DecodeLong, samples=made, vae=vae)

    expected = {"text": 1, "vae": 4} | {f"model {index}": 3 for index in range(experts)}
    assert card.count(ours) == card.count(chain) == expected


def test_ltx_with_sound(card):
    """The stock nodes extend LTX in its latents, so at best they load each network once."""
    model, clip = card.patcher("model", KINDS["ltx2"].case.model), card.clip("ltx2")
    vae, audio_vae = card.vae("vae", KINDS["ltx2"].vae), card.vae("sound", vaes.ltx_sound())

    def empty():
        audio = stock(nodes_lt_audio.LTXVEmptyLatentAudio, 193, 25, 1, audio_vae)[0]
        return stock(nodes_lt.LTXVConcatAVLatent, stock(nodes_lt.EmptyLTXVLatentVideo, 32, 32, 193)[0], audio)[0]

    def chain():
        latents = [
            advanced(parts(model, prompt, steps=1), empty()) for prompt in [encode(clip, text) for text in TEXTS]
        ]
        picture, sound = stock(nodes_lt.LTXVSeparateAVLatent, latents[-1])
        core.VAEDecode().decode(vae, picture)
        stock(nodes_lt_audio.LTXVAudioVAEDecode, sound, audio_vae)

    def ours():
        told, positive, _, frames, fps = stock(
            story.Story, model, clip, "0s: a fox\n8s: an owl\n16s-22s: a fox at dawn"
        )
        made = node(
            in_graph(long_sampler.LongSampler), **parts(told, positive, steps=1), latent_image=empty(), length=frames
        )
        node(video.DecodeLong, samples=made, vae=vae, audio_vae=audio_vae, fps=fps)

    assert card.count(ours) == card.count(chain) == dict.fromkeys(["text", "model", "vae", "sound"], 1)


@pytest.mark.parametrize("flag", ["", "--picture {}", "--cut --picture {}"])
def test_minimax_from_pictures(card, flag):
    """With a picture for each clip, the stock nodes too can prepare all clips before they sample any."""
    model, clip = card.patcher("model", KINDS["minimax"].case.model), card.clip("minimax")
    vae, audio_vae = card.vae("vae", KINDS["minimax"].vae), card.vae("sound", vaes.minimax_sound())

    def chain():
        kind = nodes_minimax_h3.MiniMaxH3ImageToVideo
        clips = [stock(kind, clip, vae, text, 32, 32, 39, PICTURES[index, None]) for index, text in enumerate(TEXTS)]
        latents = [advanced(parts(model, positive, steps=1), latent) for positive, latent in clips]
        for latent in latents:
            core.VAEDecode().decode(vae, latent)
        for latent in latents:
            stock(nodes_audio.VAEDecodeAudio, audio_vae, latent)

    def ours():
        script = "\n".join(
            f"{index}s-{index + 0.9}s: {text} {flag.format(index + 1)}" for index, text in enumerate(TEXTS)
        )
        first, pictures = (
            stock(nodes_minimax_h3.EmptyMiniMaxH3LatentAV, 32, 32, 39)[0],
            PICTURES[: 3 if flag else 1],
        )
        told, positive, _, frames, fps = stock(
            story.Story, model, clip, script, vae=vae, pictures=pictures, latent=first
        )
        inputs = parts(told, positive, steps=1) | {"latent_image": first, "length": frames, "vae": vae}
        made = node(in_graph(long_sampler.LongSampler), **inputs)
        node(video.DecodeLong, samples=made, vae=vae, audio_vae=audio_vae, fps=fps)

    found, allowed = card.count(ours), card.count(chain)
    assert found <= allowed and found["text"] == found["model"] == found["sound"] == 1
