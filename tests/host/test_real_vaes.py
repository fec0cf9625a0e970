"""Pictures, continuation and long decoding together, through the host's own causal VAE classes."""

import films
import pytest
import torch
import vaes
from comfy_extras import nodes_hunyuan, nodes_wan
from comfyui_tiara.nodes import video
from comfyui_tiara.tiara.host.media import decode
from comfyui_tiara.tiara.host.sampler.timeline import CUTS
from continuing import close, inputs_of
from drive import advanced, long, node, parts, stock
from films import PICTURES, film, loaded
from kinds import KINDS
from recording import recorded

VAES = {"wan_5b": vaes.wan_5b, "ltx2": vaes.ltx, "minimax": vaes.minimax}
SOUND = {"ltx2": (vaes.ltx_sound, 25), "minimax": (vaes.minimax_sound, 24)}


@pytest.mark.parametrize("name", VAES)
@pytest.mark.parametrize("flags", ["--picture 2", "--cut --picture 2"])
def test_a_film_has_all_its_frames_and_each_shot_is_decoded_as_a_clip(name, flags, monkeypatch):
    vae, grid = VAES[name](), KINDS[name]
    monkeypatch.setattr(films, "loaded", lambda name: (*loaded(name)[:2], vae))
    made = film(name, f"0s: a fox --picture 1\n4s-8s: an owl {flags}", saves=False, steps=1)
    sound, fps = SOUND.get(name, (lambda: None, 24))
    clip = node(video.DecodeLong, samples=made.latent, vae=vae, audio_vae=sound(), fps=fps)
    assert clip.get_frame_count() == made.frames and len(made.calls) > 2

    latent, ((start, lead),) = made.tracks[0], made.latent[CUTS].items()
    cut = start + lead.shape[2]
    opened = torch.cat([lead, latent[:, :, cut:]], 2)
    shots = vae.decode(latent[:, :, :cut])[0], vae.decode(opened)[0, grid.frames(lead.shape[2]) :]
    assert close(torch.cat(list(decode.frames(vae, latent, {start: lead}))), torch.cat(shots), 0.05)
    if name in ("wan_5b", "ltx2"):  # these keep the picture itself
        assert close(lead, vae.encode(PICTURES[1:2])) and close(latent[:, :, :1], vae.encode(PICTURES[:1]))


def _wan_5b(prompt, vae, start, frames):
    return prompt, stock(nodes_wan.Wan22ImageToVideoLatent, vae, 32, 32, frames, 1, start)[0]


def _wan(prompt, vae, start, frames):
    return stock(nodes_wan.WanImageToVideo, prompt, prompt, vae, 32, 32, frames, 1, start)[::2]


def _hunyuan_15(prompt, vae, start, frames):
    return stock(nodes_hunyuan.HunyuanVideo15ImageToVideo, prompt, prompt, vae, 32, 32, frames, 1, start)[::2]


@pytest.mark.parametrize(
    "name, vae, started, key, frames, count",
    [
        ("wan22_i2v", vaes.wan, _wan, "c_concat", 81, 1),
        ("wan_5b", vaes.wan_5b, _wan_5b, "latent", 21, 5),
        ("hunyuan_15", vaes.hunyuan_15, _hunyuan_15, "c_concat", 21, 1),
    ],
)
def test_the_second_window_gets_what_the_stock_node_makes_of_the_last_frames(name, vae, started, key, frames, count):
    case, ours, chained = KINDS[name].case, [], []
    positive, latent = started(case.prompt(1), vae(), PICTURES[:1], frames)
    inputs = parts(recorded(case.model, ours), positive, steps=1)
    made = long(inputs, latent, length=2 * frames - count, vae=vae())["samples"]
    positive, latent = started(case.prompt(1), vae(), vae().decode(made[:, :, : frames // 4 + 1])[0, -count:], frames)
    advanced(parts(recorded(case.model, chained), positive, steps=1), latent)
    first, second, expected = (inputs_of(run)[key] for run in (*ours, *chained))
    assert close(second, expected, 0.01) and not close(first, expected, 0.1)
