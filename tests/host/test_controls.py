"""TiARA and a prompt for each frame on Wan's controlled variants, with controls from the host's own nodes."""

from dataclasses import replace
from functools import cache

import pytest
import torch
import vaes
from comfy_extras import nodes_camera_trajectory, nodes_scail, nodes_wan
from drive import blend, denoise, gap, long, parts, stock, tiara
from kinds import KINDS
from oracles import algorithm_1, isolated, replaced
from tiny import SPOTS

SIZE = {"width": 48, "height": 64, "batch_size": 1}


def footage(frames, seed):
    return torch.rand(frames, 64, 48, 3, generator=torch.Generator().manual_seed(seed))


def heard(layers, width, frames, seed):
    features = torch.randn(layers, 1, 4 * frames, width, generator=torch.Generator().manual_seed(seed))
    return {"encoded_audio_all_layers": list(features), "audio_samples": 4 * frames * 320}


def camera(frames, seed):
    move = ("Pan Left", "Zoom In")[seed % 2]
    return stock(nodes_camera_trajectory.WanCameraEmbedding, move, 48, 64, frames)[0]


# For each: its node, and that node's inputs for a length and a seed of the control
CONTROLS = {
    "wan_vace": (
        nodes_wan.WanVaceToVideo,
        lambda *control: {"strength": 1.0, "control_video": footage(*control), "reference_image": footage(1, 9)},
    ),
    "wan22_control": (
        nodes_wan.Wan22FunControlToVideo,
        lambda *control: {"control_video": footage(*control), "ref_image": footage(1, 9)},
    ),
    "wan22_camera": (nodes_wan.WanCameraImageToVideo, lambda *control: {"camera_conditions": camera(*control)}),
    "wan_s2v": (
        nodes_wan.WanSoundImageToVideo,
        lambda *control: {
            "audio_encoder_output": heard(25, 1024, *control),
            "control_video": footage(control[0], 8),
            "ref_image": footage(1, 9),
        },
    ),
    "wan_humo": (
        nodes_wan.WanHuMoImageToVideo,
        lambda *control: {"audio_encoder_output": heard(33, 1280, *control), "ref_image": footage(1, 9)},
    ),
    "wan_animate": (
        nodes_wan.WanAnimateToVideo,
        lambda *control: {
            "face_video": footage(*control),
            "pose_video": footage(control[0], 8),
            "reference_image": footage(1, 9),
            "continue_motion_max_frames": 5,
            "video_frame_offset": 0,
        },
    ),
    "wan_scail2": (
        nodes_scail.WanSCAILToVideo,
        lambda *control: {
            "pose_video": footage(*control),
            "reference_image": footage(1, 9),
            "pose_strength": 1.0,
            "pose_start": 0.0,
            "pose_end": 1.0,
            "video_frame_offset": 0,
            "previous_frame_count": 5,
        },
    ),
}
every = pytest.mark.parametrize("name", CONTROLS)


@cache
def case_of(name):
    case = KINDS[name].case
    if (
        name == "wan_animate"
    ):  # every fifth block reads the face, whose full-size encoder gives way to some of its pixels
        case = replace(case, config=case.config | {"num_layers": 5})
        case.model.model.diffusion_model.motion_encoder.get_motion = lambda faces: faces[:, 0, 256]
    return replace(case, before=SPOTS) if name in ("wan22_control", "wan_scail2") else case


def controlled(name, prompt, frames=21, seed=0, **size):
    """The conditioning and the latent."""
    kind, inputs = CONTROLS[name]
    made = stock(kind, prompt, prompt, vaes.wan(), length=frames, **SIZE | size, **inputs(frames, seed))
    return made[0], made[2]


@every
def test_tiara_is_algorithm_1_under_a_control(name):
    case = case_of(name)
    (positive, latent), (other, _) = (controlled(name, case.prompt(1), seed=seed) for seed in (0, 1))
    x = torch.randn_like(latent["samples"])
    with replaced(case, algorithm_1(case, anchors=(0,) if name == "wan_animate" else ())) as reference:
        expected = denoise(reference, x, positive)[0]
    assert gap(denoise(tiara(case.model), x, positive)[0], expected) < 1e-4
    assert gap(denoise(case.model, x, positive)[0], expected) > 1e-3
    assert gap(denoise(tiara(case.model), x, other)[0], expected) > 1e-3


@every
def test_each_frame_gets_its_own_text_under_a_control(name):
    case = case_of(name)
    texts = case.prompt(1), case.prompt(2, 3)
    story, latent = controlled(name, blend(texts, [0, 16], 4))
    x = torch.randn_like(latent["samples"])
    with isolated(case) as model:
        found = denoise(model, x, story)[0]
        first, second = (denoise(model, x, controlled(name, text)[0])[0] for text in texts)
    assert gap(found[:, :, :4], first[:, :, :4]) < 1e-4 and gap(found[:, :, 5:], second[:, :, 5:]) < 1e-4
    assert gap(first, second) > 0.01


@every
def test_a_long_story_follows_its_control_and_its_prompts(name):
    case = case_of(name)

    size = {"width": 64} if name == "wan_s2v" else {}  # the least from which it reads earlier motion

    def made(last, seed):
        positive, latent = controlled(name, blend([case.prompt(1), case.prompt(last)], [0, 32], 8), 37, seed, **size)
        video = long(parts(tiara(case.model), positive, steps=1), latent, window=21, vae=vaes.wan())["samples"]
        assert video.shape == latent["samples"].shape
        return video

    video, retold, recontrolled = made(2, 0), made(3, 0), made(2, 1)
    assert torch.equal(video[:, :, :3], retold[:, :, :3])
    assert min(gap(other[:, :, -1], video[:, :, -1]) for other in (retold, recontrolled)) > 1e-3
