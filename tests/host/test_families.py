"""Every family with every feature, on tiny instances of the host's classes."""

import re
from dataclasses import replace
from pathlib import Path

import comfy.conds
import comfy.ldm.modules.attention
import pytest
import torch
from comfyui_tiara.nodes import patches, samplers
from comfyui_tiara.tiara.host.models import FAMILIES, family_of
from comfyui_tiara.tiara.host.patching import frames, wrappers
from drive import blend, denoise, gap, ksample, mixed, node, sample, tiara, tracks, windowed
from oracles import algorithm_1, isolated, own_token, replaced
from tiny import CASES, FRAMES, TOKENS

NO_TEXT = {"svd", "mochi"}
NO_LEVELS = {
    "wan_vace",
    "wan_camera",
    "wan_animate",
    "wan_s2v",
    "wan_humo",
    "wan_scail",
    "minimax",
    "mochi",
    "cosmos",
    "kandinsky",
    "cogvideox_15",
}
NOT_STEPWISE = {"minimax", "hunyuan_reference", "wan_phantom", "ltx2_audio"}  # for their sound or conditioning
# The host's context windows cannot cut MiniMax or LTX-Video with guides, and AnimateDiff has its own, which are tested below.
NO_CONTEXT_WINDOWS = {"minimax", "ltx_guided", "animatediff_sd15", "animatediff_sdxl"}


def cases(without=()):
    return pytest.mark.parametrize("name", [name for name in CASES if name not in without])


@pytest.mark.parametrize("mode", ["batched", "separate", "windows"])
@cases()
def test_tiara_is_algorithm_1(name, mode):
    case = CASES[name]
    if mode == "windows" and name in NO_CONTEXT_WINDOWS:
        pytest.skip("ComfyUI's context windows do not take this model")
    x, positive, negative = case.latent(), case.prompt(1), case.prompt(2)
    if mode == "separate" or name == "hunyuan_reference":  # which the host cannot batch
        negative[0][1]["model_conds"] = {"apart": comfy.conds.CONDConstant(1)}
    wrap = (
        (
            lambda model: windowed(
                model, 3 if case.axis == 0 else 4, 2, case.axis, causal_window_fix=case.group == 1 and case.axis > 0
            )
        )
        if mode == "windows"
        else lambda model: model
    )
    with replaced(case, algorithm_1(case)) as reference:
        expected = denoise(wrap(reference), x, positive, negative=negative)
    stock = denoise(wrap(case.model), x, positive, negative=negative)
    found = denoise(wrap(tiara(case.model)), x, positive, negative=negative)
    assert max(map(gap, found, expected)) < 1e-4
    assert gap(stock[0], expected[0]) > 1e-3
    assert torch.equal(
        denoise(wrap(tiara(case.model, alpha=0, corner_strength=0)), x, positive, negative=negative)[0], stock[0]
    )


@pytest.mark.parametrize("mode", ["plain", "guided", "windows"])
@cases(NO_TEXT)
def test_each_frame_gets_its_own_text(name, mode):
    case = CASES[name]
    if mode == "windows" and name in NO_CONTEXT_WINDOWS:
        pytest.skip("ComfyUI's context windows do not take this model")
    is_padded = mode == "plain"  # then a frame in a transition reads one text, which an ordinary call can be given
    x, first, second = case.latent(), case.prompt(1), case.prompt(2, TOKENS if is_padded else 3)
    negative = case.prompt(3, TOKENS + (name == "hunyuan_reference")) if mode == "guided" else None
    if name == "kandinsky":  # its pooled text is one for all frames
        second[0][1]["pooled_output"] = first[0][1]["pooled_output"]
    times = (
        [0, 4, 8, 12, 16, 17]
        if name == "minimax"
        else [(frame | case.group - 1) * case.stride for frame in range(FRAMES)]
    )
    story = blend([first, second], [0, 4 * case.stride], 3 * case.stride, [{"is_padded": is_padded}] * 2)
    with isolated(case) as model:
        model = windowed(model, 4, 2, causal_window_fix=case.group == 1) if mode == "windows" else model
        found = denoise(model, x, story, negative=negative)[0]
        opening = denoise(model, x, first, negative=negative)[0]
        for frame, time in enumerate(times):
            weight = min(1, max(0, (time / case.stride - 1) / 3))
            if 0 < weight < 1 and (not is_padded or name in ("ltx2", "minimax") or case.pooled):
                continue  # blended after layers of the model's own, which an ordinary call cannot do
            text = second if weight == 1 else mixed(first, second, weight) if weight else first
            expected = denoise(model, x, text, negative=negative)[0]
            assert gap(found.select(case.axis, frame), expected.select(case.axis, frame)) < 1e-4, frame
    assert gap(found, opening) > 0.01


@pytest.mark.parametrize("guided", [False, True])
@pytest.mark.parametrize("components", [False, True])
@cases(NO_TEXT)
def test_a_transition_starts_and_ends_without_a_step(name, components, guided):
    """All frames lie at the very start, the middle or the very end of a long transition between unequal prompts."""
    case, length = CASES[name], 10**7
    x, first, second = case.latent(), case.prompt(1), case.prompt(2, 8)
    negative = case.prompt(3, TOKENS + (name == "hunyuan_reference")) if guided else None
    rows = [
        {"subject": [0], "time": [1, 2], "": [3, 4]},
        {"place": [0], "subject": [1, 2, 3], "time": [4], "": [5, 6, 7]},
    ]
    scenes = [{"rows": own if components else None, "speech": 0} for own in rows]

    def at(offset):
        return denoise(
            case.model, x, blend([first, second], [-offset, length - offset], length, scenes), negative=negative
        )

    for offset, text in ((0, first), (length - 60, second)):
        assert max(map(gap, at(offset), denoise(case.model, x, text, negative=negative))) < 1e-3
    assert min(gap(at(length // 2)[0], at(offset)[0]) for offset in (0, length - 60)) > 5e-3


@cases(NO_TEXT)
def test_streams_of_one_text_leave_the_model_as_it_is(name):
    case = CASES[name]
    x, prompt, model = case.latent(), case.prompt(1), tiara(case.model)
    story = blend([prompt, prompt], [0, 4 * case.stride], 3 * case.stride)
    assert max(map(gap, denoise(model, x, story), denoise(model, x, prompt))) < 1e-4


@cases(NO_TEXT)
def test_from_layer_divides_the_network(name):
    case = CASES[name]
    x = case.latent()

    def run_with(**settings):
        return denoise(
            case.model,
            x,
            blend(
                [case.prompt(1), case.prompt(2)],
                [0, 5 * case.stride],
                5 * case.stride,
                start_percent=0.1,
                end_percent=0.3,
                **settings,
            ),
            sigma=0.3,
        )[0]

    everywhere, nowhere, half = run_with(method="interpolate"), run_with(method="switch"), run_with()
    assert gap(run_with(from_layer=0), everywhere) < 1e-5
    assert gap(run_with(from_layer=999), nowhere) < 1e-5
    assert min(gap(half, everywhere), gap(half, nowhere)) > 1e-3


@pytest.mark.parametrize("guided", [False, True])
@cases(NO_LEVELS | {"hunyuan_reference", "ltx_guided", "ltx2_audio"})
def test_each_frame_gets_its_own_level(name, guided):
    case = CASES[name]
    levels = [0.05, 0.2, 0.2, 0.5, 0.7, 0.9]
    x, positive, negative = case.latent(batch=2), case.prompt(1), case.prompt(2) if guided else None
    with replaced(case, own_token) as model:
        found = denoise(
            wrappers.patched(model, windows=(frames.Frames(range(FRAMES), levels),)), x, positive, 0.9, negative
        )[0]
        for frame, level in enumerate(levels):
            expected = denoise(model, x, positive, level, negative)[0]
            assert gap(found.select(case.axis, frame), expected.select(case.axis, frame)) < 1e-4, frame
    assert gap(found, expected) > 0.1


@pytest.mark.parametrize(
    "settings",
    [{"preset": "default"}, {"preset": "fifo"}, {"preset": "miga"}, {"kind": samplers.HistorySampler}],
    ids=["default", "fifo", "miga", "history"],
)
@cases({"ltx_guided"})  # its guide is made by hand; the templates have real ones
def test_samplers_run_with_every_patch(name, settings):
    case = CASES[name]
    if name == "wan_s2v":  # it reads the past in patches of 8 x 8
        case = replace(case, size=(8, 8), extras={})
    if name in NO_LEVELS | NOT_STEPWISE and settings != {"preset": "default"}:
        with pytest.raises(ValueError, match="cannot (take a noise level per frame|carry).*default preset"):
            sample(case.model, case.latent(11), case.prompt(1), window=5 * case.stride + 1, **settings)
        return
    story = (
        case.prompt(1)
        if name in NO_TEXT
        else blend([case.prompt(1), case.prompt(2)], [0, 8 * case.stride], 3 * case.stride)
    )
    latent = case.latent(12)
    settings = settings | {"window": 5 * case.stride + 1, "steps": 2}
    out, plain = (
        tracks(
            {
                "samples": sample(
                    model, latent, story, case.prompt(3, TOKENS + (name == "hunyuan_reference")), **settings
                )
            }
        )[0]
        for model in (tiara(case.model), case.model)
    )
    assert out.shape == latent.shape and out.isfinite().all() and gap(out, plain) > 1e-4


@cases()
def test_window_fusion_changes_only_long_videos(name):
    case = CASES[name]
    x, prompt = case.latent(), case.prompt(1)
    stock = denoise(case.model, x, prompt)[0]
    for latents, changes in ((4, True), (FRAMES, False)):
        window = 4 * latents - 3 if name == "minimax" else (latents - 1) * case.stride + 1
        fused = node(patches.WindowFusion, model=case.model, window=window, stride=case.stride, freenoise=False)
        assert (gap(denoise(fused, x, prompt)[0], stock) > 1e-3) == changes


@pytest.mark.parametrize("name", sorted(NO_TEXT))
def test_blend_is_refused_by_name(name):
    case = CASES[name]
    with pytest.raises(ValueError, match="Prompt Blend does not support (Mochi|Stable Video).*Wan"):
        ksample(case.model, case.latent(), blend([case.prompt(1), case.prompt(2)], [0, 4], 2))


@pytest.mark.parametrize("name", ["wan", "ltx", "hunyuan", "cogvideox"])
def test_prompts_of_different_lengths(name):
    case = CASES[name]
    x, prompts = case.latent(), [case.prompt(1), case.prompt(2, TOKENS + 3)]
    with isolated(case) as model:
        found = denoise(model, x, blend(prompts, [0, 4 * case.stride], 3 * case.stride, method="interpolate"))[0]
        for frame, prompt in zip((0, 5), prompts, strict=True):
            assert gap(found[:, :, frame], denoise(model, x, prompt)[0][:, :, frame]) < 1e-4


def test_hunyuan_with_a_guiding_frame():
    case = replace(CASES["hunyuan"], extras={"guiding_frame_index": 0})
    x, prompt = case.latent(), case.prompt(1)
    found = denoise(case.model, x, blend([prompt, case.prompt(2)], [0, 12], 4))[0]
    assert gap(found, denoise(case.model, x, prompt)[0]) > 0.01
    with pytest.raises(ValueError, match="guiding frame"):
        sample(case.model, case.latent(11), prompt, preset="fifo")


def test_animatediff_windows_keep_the_schedule():
    case = CASES["animatediff_sd15"]
    first, second = case.prompt(1), case.prompt(2)
    with replaced(case, own_token) as model:
        package = __import__("ComfyUI-AnimateDiff-Evolved").animatediff
        (context,) = package.nodes_context.StandardStaticContextOptionsNode().create_options(3, 1)
        helper = package.model_injection.ModelPatcherHelper(model)
        params = helper.get_params().clone()
        params.set_context(context)
        helper.set_params(params)
        x = case.latent(7)
        found = denoise(model, x, blend([first, second], [0, 4], 0))[0]
        assert gap(found[:4], denoise(model, x, first)[0][:4]) < 1e-4
        assert gap(found[4:], denoise(model, x, second)[0][4:]) < 1e-4
        assert gap(denoise(tiara(model), x, first)[0], denoise(model, x, first)[0]) > 1e-3
        with pytest.raises(ValueError, match="context options"):
            sample(model, x, first, window=6, preset="fifo")


def test_the_support_table_is_what_this_suite_runs():
    text = (Path(__file__).parents[2] / "docs" / "models.md").read_text("utf-8")
    rows = {row[0]: row[1:] for row in re.findall(r"^\| (.+?) \| (yes|no) \| (yes|no) \| (yes|no) \|", text, re.M)}
    assert rows.keys() == {family.name for family in FAMILIES}
    tested = {"SD1.5 and SDXL with AnimateDiff-Evolved": {"animatediff_sd15"}}
    for name, case in CASES.items():
        if not name.startswith("animatediff"):
            tested.setdefault(family_of(case.model.model, "").name, set()).add(name)
    for family, answers in rows.items():
        assert answers == tuple(
            "yes" if tested[family] - refused else "no" for refused in (set(), NO_TEXT, NO_LEVELS)
        ), family
