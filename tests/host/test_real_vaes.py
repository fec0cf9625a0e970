"""Pictures, continuation and long decoding together, through the host's own causal VAE classes."""

import films
import pytest
import torch
import vaes
from comfy_extras import nodes_hunyuan, nodes_wan, nodes_wanmove
from comfyui_tiara.nodes import video
from comfyui_tiara.tiara.host.media import decode
from comfyui_tiara.tiara.host.sampler.timeline import CUTS
from continuing import close, inputs_of
from drive import advanced, long, node, parts, stock
from films import PICTURES, film, loaded
from kinds import KINDS
from recording import recorded

VAES = {"wan22_i2v": vaes.wan, "wan_5b": vaes.wan_5b, "ltx2": vaes.ltx, "minimax": vaes.minimax}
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


def _vace(prompt, vae, start, frames):
    control = torch.cat([start, torch.full((frames - len(start), 32, 32, 3), 0.5)])
    masks = (torch.arange(frames) >= len(start)).float().view(-1, 1, 1).expand(-1, 32, 32)
    return stock(nodes_wan.WanVaceToVideo, prompt, prompt, vae, 32, 32, frames, 1, 1.0, control, masks)[:3:2]


def _wan_5b(prompt, vae, start, frames):
    return prompt, stock(nodes_wan.Wan22ImageToVideoLatent, vae, 32, 32, frames, 1, start)[0]


def _wan(prompt, vae, start, frames):
    return stock(nodes_wan.WanImageToVideo, prompt, prompt, vae, 32, 32, frames, 1, start)[::2]


def _hunyuan_15(prompt, vae, start, frames):
    return stock(nodes_hunyuan.HunyuanVideo15ImageToVideo, prompt, prompt, vae, 32, 32, frames, 1, start)[::2]


@pytest.mark.parametrize(
    "name, vae, started, key, frames, count",
    [
        ("wan22_i2v", vaes.wan, _wan, "c_concat", 21, 1),
        ("wan22_i2v", vaes.wan, _wan, "c_concat", 49, 1),
        ("wan_vace", vaes.wan, _vace, "vace_context", 81, 5),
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
    if name == "wan_vace":  # the stock node's mask misses some of the frames that it is given
        first, second, expected = (each[:, :, :32] for each in (first, second, expected))
    assert close(second, expected, 0.01) and not close(first, expected, 0.1)


@pytest.mark.parametrize("frames", [49, 81])
def test_a_motion_path_is_told_from_a_pictures_trace(frames):
    case = KINDS["wan22_i2v"].case
    path = {"track_path": torch.linspace(2, 62, frames).view(-1, 1, 1).expand(-1, 1, 2) * 4 % 64}
    positive, _, latent = stock(
        nodes_wanmove.WanMoveTrackToVideo,
        case.prompt(1),
        case.prompt(1),
        vaes.wan(),
        64,
        64,
        frames,
        1,
        1.0,
        path,
        PICTURES[:1],
    )
    with pytest.raises(ValueError, match=f"motion path ends at frame {frames}"):
        long(parts(case.model, positive, steps=1), latent, length=161, vae=vaes.wan())
