"""Forms and conditionings that no official template has, each fed from the host's own nodes."""

from types import SimpleNamespace

import comfy.controlnet
import pytest
import torch
import vaes
from comfy_execution.graph import DynamicPrompt
from comfy_extras import nodes_cosmos, nodes_hunyuan, nodes_lt, nodes_video_model, nodes_wan
from comfy_extras.nodes_custom_sampler import Noise_RandomNoise
from comfyui_tiara.nodes import long_sampler
from comfyui_tiara.tiara.sampling import posing
from continuing import Check, close, inputs_of
from drive import advanced, gap, long, node, parts, sample, stock
from kinds import KINDS, Kind
from recording import recorded
from tiny import CASES

import nodes as core

WAN, I2V = CASES["wan"], KINDS["wan22_i2v"]
PROMPT = WAN.prompt(1)
SIZE = (48, 64)


def pictures(count=1, seed=0):
    return torch.rand(count, 8, 6, 3, generator=torch.manual_seed(seed)).repeat_interleave(8, 1).repeat_interleave(8, 2)


def record(case, positive, latent, sampler=long, **settings):
    runs = []
    return runs, sampler(parts(recorded(case.model, runs), positive, steps=2), latent, **settings)["samples"]


def started(vae, picture, frames=33, batch=1):
    return stock(nodes_wan.WanImageToVideo, PROMPT, PROMPT, vae, *SIZE, frames, batch, picture)[::2]


def test_image_to_video_is_the_chain_of_stock_clips_with_wans_own_vae():
    vae = vaes.wan()
    runs, video = record(I2V.case, *started(vae, pictures(), 81), length=161, vae=vae)
    last = vae.decode(video[:, :, :21])[0, -1:]
    (chained,), _ = record(I2V.case, *started(vae, last, 81), advanced)
    assert close(inputs_of(runs[1])["c_concat"], inputs_of(chained)["c_concat"])
    assert gap(inputs_of(runs[1])["c_concat"][:, :, :3], inputs_of(runs[0])["c_concat"][:, :, :3]) > 0.01


def test_each_video_of_a_batch_continues_from_its_own_frame():
    runs, video = record(I2V.case, *started(I2V.vae, pictures(), batch=2), length=65, vae=I2V.vae)
    for row, shown in zip(video.split(1), inputs_of(runs[1])["c_concat"].split(1), strict=True):
        expected = I2V.vae.encode(I2V.vae.decode(row[:, :, :9])[0, -1:])
        assert close(shown[:, 4:, :1], I2V.case.model.model.process_latent_in(expected))


def test_without_a_vae_the_last_latent_is_the_picture_and_a_notice_says_so(caplog):
    runs, video = record(I2V.case, *started(I2V.vae, pictures()), length=65)
    assert close(inputs_of(runs[1])["c_concat"][:, 4:, :1], I2V.case.model.model.process_latent_in(video[:, :, 8:9]))
    assert "No vae is connected" in caplog.text
    caplog.clear()
    record(I2V.case, *started(I2V.vae, pictures()))
    assert not caplog.text


def test_an_image_to_video_model_with_no_picture_continues_from_one():
    runs, video = record(I2V.case, PROMPT, WAN.latent(9) * 0, length=65, vae=I2V.vae)
    assert not inputs_of(runs[0])["c_concat"].any()
    Check(I2V, "picture", I2V.case.model, runs, video).past(1)


@pytest.mark.parametrize("settings", [{"length": 101}, {"window": 33}], ids=["length", "a long latent"])
def test_the_end_picture_is_at_the_end_and_nothing_between_is_given(settings):
    positive, _, latent = stock(
        nodes_wan.WanFirstLastFrameToVideo, PROMPT, PROMPT, I2V.vae, *SIZE, 33, 1, pictures(), pictures(seed=1)
    )
    (clip,), _ = record(I2V.case, positive, latent, advanced)
    runs, _ = record(
        I2V.case, positive, latent if "length" in settings else WAN.latent(26) * 0, vae=I2V.vae, **settings
    )
    given = [inputs_of(run)["c_concat"][0, 3, :, 0, 0].tolist() for run in runs]
    assert given == [[1] + [0] * 8, [1] + [0] * 8, [1] + [0] * 5, [1, 0, 0, 0, 1]]
    assert close(inputs_of(runs[-1])["c_concat"][:, :, -1], inputs_of(clip)["c_concat"][:, :, -1])


@pytest.mark.parametrize(
    "lora, strength, is_on, expected",
    [
        ("SVI_v2_PRO_Wan2.2-I2V-A14B_HIGH_lora_rank_128_fp16.safetensors", 1, True, True),
        ("wan/SVI_Wan2.2-I2V-A14B_high_noise_lora_v2.0_pro.safetensors", 1, True, True),
        ("SVI_v2_PRO.safetensors", 0, True, False),
        ("SVI_v2_PRO.safetensors", 1, False, False),
        ("elvis_vibes_pro_svideo.safetensors", 1, True, False),
    ],
)
def test_svi_pro_gets_its_own_form(lora, strength, is_on, expected):
    graph = {
        "1": {"class_type": "LoraLoaderModelOnly", "inputs": {"lora_name": lora, "strength_model": strength}},
        "2": {"class_type": "PrimitiveBoolean", "inputs": {"value": is_on}},
        "3": {"class_type": "ComfySwitchNode", "inputs": {"switch": ["2", 0], "on_true": ["1", 0]}},
        "4": {"class_type": "TiARA_LongSampler", "inputs": {"guider": ["3", 0]}},
    }
    hidden, runs = SimpleNamespace(dynprompt=DynamicPrompt(graph), unique_id="4"), []
    positive, latent = started(I2V.vae, pictures())
    inputs = parts(recorded(I2V.case.model, runs), positive) | {"latent_image": latent, "length": 89, "vae": I2V.vae}
    video = node(type("InGraph", (long_sampler.LongSampler,), {"hidden": hidden}), **inputs)["samples"]
    first, third = (inputs_of(runs[index])["c_concat"] for index in (0, 2))
    last = I2V.case.model.model.process_latent_in(video[:, :, 15:16])
    form = torch.cat([first[:, :4], torch.cat([first[:, 4:, :1], last, torch.zeros(1, 16, 7, 8, 6)], 2)], 1)
    assert close(third, form) == expected


def hunyuan(guidance):
    return lambda kind, frames: stock(
        nodes_hunyuan.HunyuanImageToVideo, kind.case.prompt(1), kind.vae, *SIZE, frames, 1, guidance, pictures()
    )


def predict2(kind, frames):
    return kind.case.prompt(1), stock(
        nodes_cosmos.CosmosPredict2ImageToVideoLatent, kind.vae, *SIZE, frames, 1, pictures()
    )[0]


def animate(kind, frames):
    videos = {
        "pose_video": pictures(99)[:frames],
        "face_video": pictures(99, 1)[:frames],
        "reference_image": pictures(),
    }
    return stock(nodes_wan.WanAnimateToVideo, PROMPT, PROMPT, kind.vae, *SIZE, frames, 1, 5, 0, **videos)[:3:2]


@pytest.mark.parametrize(
    "kind, build",
    [
        (KINDS["hunyuan_v1"], hunyuan("v1 (concat)")),
        (Kind("", CASES["hunyuan"], "guiding", 1), hunyuan("v2 (replace)")),
        (Kind("", CASES["cosmos_predict2"], "predict2", 2), predict2),
    ],
    ids=["hunyuan v1", "hunyuan v2", "predict2"],
)
def test_other_image_to_video_models(kind, build):
    clip, _ = record(kind.case, *build(kind, 33), advanced)
    whole, _ = record(kind.case, *build(kind, kind.frames(kind.start(2) + 9)), advanced)
    runs, video = record(kind.case, *build(kind, 33), length=kind.frames(kind.start(2) + 9), vae=kind.vae)
    check = Check(kind, kind.form, kind.case.model, runs, video)
    assert not check.first_window(runs[:1], clip, whole[0])
    for window in (1, 2):
        check.slices(window, clip[0], whole[0])
        own, done = inputs_of(runs[window]), kind.start(window) + kind.overlap
        if kind.form == "picture":
            check.past(window)
        else:
            assert close(own["latent"][:, :, : kind.overlap], check.encoded(done))
            assert own["mask"][0, 0, :, 0, 0].tolist() == [0] * kind.overlap + [1] * (9 - kind.overlap)


def test_animate_gets_what_its_own_node_gives_a_second_clip():
    kind = KINDS["wan_animate"]
    model, seen = kind.case.model.clone(), []
    model.set_model_unet_function_wrapper(lambda apply, call: seen.append(call["c"]) or call["input"] * 0.5)
    positive, latent = animate(kind, 61)
    video = long(parts(model, positive, steps=1), latent, window=33, vae=kind.vae)["samples"]
    videos = {"pose_video": pictures(99), "face_video": pictures(99, 1), "reference_image": pictures()}
    videos["continue_motion"] = kind.vae.decode(video[:, :, 1:10])[0]
    positive, _, latent, *_ = stock(
        nodes_wan.WanAnimateToVideo, PROMPT, PROMPT, kind.vae, *SIZE, 33, 1, 5, 33, **videos
    )
    advanced(parts(model, positive, steps=1), latent)
    _, ours, theirs = seen
    assert video.shape[2] == 17 and close(ours["c_concat"], theirs["c_concat"])
    assert close(ours["face_pixel_values"], theirs["face_pixel_values"])
    assert close(ours["pose_latents"][:, :, 1:], theirs["pose_latents"][:, :, 1:])


def test_a_control_video_that_is_too_short_is_refused_with_a_fix():
    kind = KINDS["wan_vace"]

    def controlled(frames):
        return stock(nodes_wan.WanVaceToVideo, PROMPT, PROMPT, kind.vae, *SIZE, frames, 1, 1.0, pictures(frames))[:3:2]

    with pytest.raises(ValueError, match="control video ends at frame 33, but the video has 61.*length to 0"):
        record(kind.case, *controlled(33), length=61)
    assert len(record(kind.case, *controlled(61), window=33)[0]) == 2


def test_a_controlnet_gets_each_windows_frames():
    case, seen = CASES["svd"], []

    class Hints(torch.nn.Module):
        dtype = torch.float32

        def forward(self, x, hint, **_):
            seen.append(hint[:, 0, 0, 0].tolist())
            return {}

    vision = SimpleNamespace(encode_image=lambda _: SimpleNamespace(image_embeds=torch.ones(1, 16)))
    svd = nodes_video_model.SVD_img2vid_Conditioning().encode
    positive, negative, latent = svd(vision, pictures(), vaes.video(4, 8, 1), 32, 32, 9, 127, 6, 0)
    for offset in (0, 100):
        network = comfy.controlnet.ControlNet(Hints(), load_device=torch.device("cpu"))
        hints = (torch.arange(9.0) + offset).view(-1, 1, 1, 1).expand(-1, 32, 32, 3)
        positive, negative = core.ControlNetApplyAdvanced().apply_controlnet(
            positive, negative, network, hints, 1, 0, 1
        )
    long(parts(case.model, positive, negative, cfg=2, steps=1), latent, window=5)
    assert seen == [[offset + first + frame for frame in range(5)] * 2 for first in (0, 4) for offset in (0, 100)]


@pytest.mark.parametrize("how", ["a mask for each latent frame", "a mask for each video frame", "an area"])
def test_a_prompt_for_part_of_the_time_acts_there_alone(how):
    model, other = WAN.model.clone(), WAN.prompt(2)
    model.set_model_unet_function_wrapper(
        lambda _, call: call["input"] * 0 + (call["c"]["c_crossattn"] == other[0][0]).all(2).all(1).view(-1, 1, 1, 1, 1)
    )
    if how == "an area":
        (late,) = nodes_video_model.ConditioningSetAreaPercentageVideo().append(other, 1, 1, 0.25, 0, 0, 0.75, 1)
    else:
        mask = torch.arange(16) >= 12 if "latent" in how else torch.arange(61) >= 45
        (late,) = core.ConditioningSetMask().append(other, mask.float().view(-1, 1, 1).expand(-1, 8, 6), "default", 1)
    video = long(parts(model, PROMPT + late, steps=1), WAN.latent(16) * 0, window=21)["samples"]
    shares = model.model.process_latent_in(video)[0, 0, :, 4, 3]
    assert shares[:12].abs().max() < 1e-4 and (shares[12:] > 0.2).all()


@pytest.mark.parametrize("cfg, steps, scale", [(1.5, 12, 1), (5, 12, 1 / 4), (2, 4, 1 / 3)])
def test_the_negative_pass_sees_less_of_posed_frames_while_the_layout_forms(cfg, steps, scale):
    runs = []
    inputs = parts(recorded(WAN.model, runs), PROMPT, WAN.prompt(2), cfg=cfg, steps=steps)
    first = WAN.model.model.process_latent_in(long(inputs, WAN.latent(9) * 0)["samples"])
    long(inputs, WAN.latent(9) * 0, length=57)
    shown = posing.stand_in(first[:, :, -3:])
    outline, calls = shown - shown.mean((3, 4), keepdim=True), runs[-1]["calls"]
    assert len(calls) == steps
    for call in calls:
        negative, positive = call["x"].split(1)
        sigma = float(call["sigma"][0])
        expected = 0.5 * sigma * scale * outline * (sigma > 0.7 and call is not calls[-1])
        assert close((positive - negative)[:, :, :3], expected) and torch.equal(positive[:, :, 3:], negative[:, :, 3:])


def test_noise_of_a_fixed_length_is_cut_or_refused():
    class Fixed(Noise_RandomNoise):
        def generate_noise(self, latent):
            return whole

    runs, whole = [], WAN.latent(10)
    inputs = parts(recorded(WAN.model, runs), PROMPT) | {"noise": Fixed(0)}
    long(inputs, WAN.latent(10) * 0, window=21)
    assert torch.equal(runs[1]["noise"], whole[:, :, 4:])
    with pytest.raises(ValueError, match="fixed length"):
        long(inputs, WAN.latent(14) * 0, window=21)


def test_a_still_guide_goes_on_and_a_moving_one_must_be_whole():
    kind = KINDS["ltx"]
    prompt, empty = kind.case.prompt(1), stock(nodes_lt.EmptyLTXVLatentVideo, 64, 64, 65)[0]
    still, moving = (
        stock(nodes_lt.LTXVAddGuide, prompt, prompt, kind.vae, empty, video, 0, 1.0)[::2]
        for video in (pictures().expand(65, -1, -1, -1), pictures(65))
    )
    runs, _ = record(kind.case, *still, length=161)
    assert [run["latent"].shape[2] for run in runs] == [18] * 3
    with pytest.raises(ValueError, match="guide video ends at frame 65"):
        record(kind.case, *moving, length=161)
    with pytest.raises(ValueError, match="cannot carry LTX guides"):
        sample(kind.case.model, still[1], still[0], preset="fifo")
