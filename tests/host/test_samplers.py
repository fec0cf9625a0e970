import comfy.latent_formats
import comfy.model_management
import comfy.utils
import pytest
import torch
from comfyui_tiara.nodes import patches, previews, samplers
from comfyui_tiara.tiara.sampling import engine, posing
from drive import gap, ksample, node, sample, windowed
from films import in_graph
from tiny import CASES, randomise

CASE = CASES["wan"]
PROMPT, NEGATIVE = CASE.prompt(1), CASE.prompt(2)
HISTORY = {"kind": samplers.HistorySampler}
plans = pytest.mark.parametrize(
    "plan",
    [{"preset": "default"}, {"preset": "fifo"}, {"preset": "miga"}, HISTORY],
    ids=["default", "fifo", "miga", "history"],
)


def watched(model):
    calls, model = [], model.clone()
    model.set_model_unet_function_wrapper(
        lambda apply, call: calls.append(call) or apply(call["input"], call["timestep"], **call["c"])
    )
    return model, calls


@plans
@pytest.mark.parametrize("frames, batch", [(1, 1), (50, 2), (80, 1), (81, 1), (480, 1)])
def test_every_frame_comes_back_fully_denoised(plan, frames, batch):
    """With a model that always answers 3, any leftover noise shows."""
    model = CASE.model.clone()
    model.set_model_sampler_post_cfg_function(lambda args: args["denoised"] * 0 + 3)
    latent = CASE.latent((frames - 1) // 4 + 1, batch)
    out = sample(model, latent, PROMPT, window=81, cfg=1.0, **plan)
    assert torch.allclose(out, model.model.process_latent_out(torch.full_like(latent, 3.0)), atol=1e-4)


@plans
def test_seeds_and_windows(plan):
    model, calls = watched(CASE.model)
    first, again, other = (
        sample(model, CASE.latent(15), PROMPT, NEGATIVE, seed=seed, cfg=1.0, **plan) for seed in (1, 1, 2)
    )
    assert torch.equal(first, again) and gap(first, other) > 0.5
    assert max(call["input"].shape[2] for call in calls) == 6
    assert all(call["cond_or_uncond"] == [0] for call in calls)


@pytest.mark.parametrize("name", ["wan", "wan_5b", "ltx", "hunyuan", "svd", "cosmos_predict2"])
def test_our_step_rule_is_the_stock_euler_sampler(name, monkeypatch):
    case = CASES[name]
    latent = case.latent() * 0
    noise = torch.randn(latent.shape, generator=torch.manual_seed(0))
    by_frame = noise[:, None] if case.axis == 0 else noise.movedim(2, 0)
    monkeypatch.setattr(engine.Engine, "noise", lambda self, like, purpose, frame, step: by_frame[frame].clone())
    found = sample(case.model, latent, case.prompt(1), case.prompt(2), window=81, eta=0.0, preset="fifo")
    assert gap(found, ksample(case.model, latent, case.prompt(1), case.prompt(2))) < 1e-3


@plans
def test_a_variance_preserving_model_gets_unit_variance(plan):
    case = CASES["cogvideox"]
    model, calls = watched(case.model)
    sample(model, case.latent(), case.prompt(1), window=81, **plan)
    assert float(calls[0]["input"].std()) == pytest.approx(1, abs=0.05)


@plans
@pytest.mark.parametrize("given", [1, 9])
def test_a_start_comes_back_unchanged_and_steers_the_rest(plan, given):
    start, other = CASE.latent(given), CASE.latent(given)
    out, changed = (
        sample(CASE.model, CASE.latent(16, 2), PROMPT, start_latent={"samples": each}, **plan)
        for each in (start, other)
    )
    assert torch.equal(out[:, :, :given], start.expand(2, -1, -1, -1, -1))
    assert gap(out[:, :, given], changed[:, :, given]) > 1e-4


@pytest.mark.parametrize("preset", ["default", "fifo"])
def test_a_noise_mask_marks_given_frames(preset):
    case = CASES["wan_5b"]
    latent, mask = case.latent(12), torch.ones(1, 1, 12, 8, 6)
    mask[:, :, 0] = 0
    model, calls = watched(case.model)
    out = sample(model, {"samples": latent, "noise_mask": mask}, case.prompt(1), preset=preset)
    assert torch.equal(calls[0]["input"][:1, :, 0], model.model.process_latent_in(latent)[:, :, 0])  # as it was trained
    started = sample(case.model, latent, case.prompt(1), start_latent={"samples": latent[:, :, :1]}, preset=preset)
    assert gap(out, started) < 1e-5
    with pytest.raises(ValueError, match="strength below 1.*default preset"):
        sample(case.model, {"samples": latent, "noise_mask": mask * 0.9}, case.prompt(1), preset="fifo")


@pytest.mark.parametrize("typed, places", [("", [0, 7, 14]), ("4, 21 2.5s", [1, 6, 10])])
def test_keyframes(typed, places):
    pictures = CASE.latent(1, batch=3)
    out = sample(CASE.model, CASE.latent(15), PROMPT, keyframes={"samples": pictures}, keyframe_frames=typed, **HISTORY)
    assert torch.equal(out[0, :, places], pictures[:, :, 0].movedim(0, 1))


def test_one_keyframe_after_a_start_picture_is_the_end():
    start, end = ({"samples": CASE.latent(1)} for _ in range(2))
    out = sample(CASE.model, CASE.latent(15), PROMPT, start_latent=start, keyframes=end, **HISTORY)
    assert torch.equal(out[:, :, [0, 14]], torch.cat([start["samples"], end["samples"]], 2))


def test_a_batch_of_pictures_through_vae_encode_is_refused():
    graph = {
        "1": {"class_type": "TiARA_HistorySampler", "inputs": {"keyframes": ["2", 0]}},
        "2": {"class_type": "VAEEncode", "inputs": {"pixels": ["3", 0]}},
        "3": {"class_type": "BatchImagesNode", "inputs": {}},
    }
    with pytest.raises(ValueError, match="Latent Batch"):
        sample(
            CASE.model,
            CASE.latent(15),
            PROMPT,
            kind=in_graph(samplers.HistorySampler, graph),
            keyframes={"samples": CASE.latent(1)},
        )


def test_image_conditioning_is_cut_for_each_window_and_hidden_with_the_history():
    case = CASES["wan_i2v"]
    model, calls = watched(case.model)
    mask, labels = (
        torch.ones(1, 1, 9, 8, 6),
        torch.arange(1.0, 10).clamp_max(8).view(1, 1, -1, 1, 1).expand(1, 16, -1, 8, 6),
    )
    mask[:, :, 0] = 0
    prompt = [
        [text, extras | {"concat_latent_image": model.model.process_latent_out(labels), "concat_mask": mask}]
        for text, extras in case.prompt(1)
    ]
    sample(
        model,
        case.latent(12),
        prompt,
        cfg=1.0,
        steps=1,
        scheme="vanilla",
        start_latent={"samples": case.latent(1)},
        **HISTORY,
    )
    shown = [
        (
            call["c"]["c_concat"][0, 4, :, 0, 0].round().tolist(),
            float(call["c"]["c_concat"][0, 0, 0, 0, 0]),
            "clip_fea" in call["c"],
        )
        for call in calls
    ]
    assert shown[:2] == [([1, 2, 3, 4, 5, 6], 1, True), ([0] * 6, 0, False)]
    assert shown[-1] == ([7, 8, 8, 8, 8, 8], 0, True)


@pytest.mark.parametrize("scheme, passes", [("vanilla", 3), ("fractional", 4)])
def test_history_and_text_scales_are_separate(scheme, passes):
    model, calls = watched(CASE.model)
    settings = {"start_latent": {"samples": CASE.latent(3)}, "scheme": scheme, "steps": 1, **HISTORY}

    def out(cfg, scale):
        calls.clear()
        return sample(model, CASE.latent(), PROMPT, NEGATIVE, cfg=cfg, history_scale=scale, **settings)[:, :, 3:]

    base, text, history, both = out(1, 1), out(3, 1), out(1, 2), out(3, 2)
    assert sum(len(call["input"]) for call in calls) == passes
    assert gap(both, text + history - base) < 1e-4 < min(gap(text, base), gap(history, base))


@pytest.mark.parametrize("preset", ["miga", "fifo"])
def test_a_second_model_takes_the_low_levels_after_one_swap(preset):
    second, order = CASE.build(), []
    randomise(second.model, seed=2)
    models = [model.clone() for model in (CASE.model, second)]
    for index, model in enumerate(models):
        model.set_model_unet_function_wrapper(
            lambda apply, call, index=index: (
                order.append((index, call["timestep"])) or apply(call["input"], call["timestep"], **call["c"])
            )
        )
    sample(models[0], CASE.latent(20), PROMPT, steps=8, preset=preset, low_noise_model=models[1])
    used = [index for index, _ in order]
    assert used == sorted(used) and set(used) == {0, 1}
    assert all(((sigma < 0.875) == bool(index)).all() for index, sigma in order)


def test_progress_previews_and_cancelling(monkeypatch):
    import latent_preview

    updates = []
    monkeypatch.setattr(latent_preview.args, "preview_method", latent_preview.LatentPreviewMethod.Latent2RGB)
    monkeypatch.setattr(comfy.utils.ProgressBar, "update_absolute", lambda self, *update: updates.append(update))
    sample(CASE.model, CASE.latent(15), PROMPT, preset="fifo")
    done = [update[0] for update in updates]
    assert done == sorted(done) and done[-1] == updates[-1][1] == 60
    assert updates[0][2][1].size == (6, 8)
    monkeypatch.setattr(
        comfy.utils.ProgressBar, "update_absolute", lambda *_: comfy.model_management.interrupt_current_processing()
    )
    model, calls = watched(CASE.model)
    with pytest.raises(comfy.model_management.InterruptProcessingException):
        sample(model, CASE.latent(15), PROMPT, preset="fifo")
    assert len(calls) == 1


def test_bad_input_is_refused_before_any_model_call():
    model, calls = watched(CASE.model)
    arguments = {"model": model, "latent": CASE.latent(12), "positive": PROMPT}
    for change, named in [
        ({"window": 4}, "trained length"),
        ({"context": 24}, "Lower context"),
        ({"context": 24, "preset": "fifo"}, "fill the whole window"),
        ({"seed": -1}, "seed is -1"),
        ({"steps": 0}, "steps is 0"),
        ({"steps": -3, **HISTORY}, "steps is -3"),
        ({"denoise": 0}, "denoise is 0"),
        ({"low_noise_cfg": 1}, "Connect low_noise_model"),
        ({"low_noise_model": model, "finish_steps": 1}, "finish_steps to -1"),
        ({"preset": "fifo", "sampler": object()}, "own step rule"),
        ({"block": 0}, "Raise block"),
        ({"model": windowed(model, 4, 2)}, "Remove the context windows"),
        ({"positive": [[PROMPT[0][0], {"start_percent": 0.5}]], "preset": "fifo"}, "timestep range"),
        (
            {"start_latent": {"samples": torch.zeros(1, 16, 1, 4, 4)}},
            r"\(32 × 32\).*\(48 × 64\) differ",
        ),
        (
            {"start_latent": {"samples": CASE.latent(12)}},
            r"\(45 frames\) already fills the video \(\d+\). Raise length",
        ),
        (
            {"start_latent": {"samples": CASE.latent(12) * 0}, "latent": {"samples": CASE.latent(2)}},
            r"\(45 frames\).*\(5\).*swap the two",
        ),
        ({"start_latent": {"samples": CASE.latent(2, batch=3)}}, "batch of 3.*one of 1"),
        (
            {"model": node(patches.RandomizedBlending, model=model, window=21, overlap=8)},
            "Queue Sampler.*Remove the Randomized Blending node",
        ),
        ({"low_noise_model": CASES["wan_5b"].model}, "both halves"),
        ({"low_noise_model": model, "low_noise_below": 0.0}, "no step"),
        ({"context": 0, **HISTORY}, "half the window"),
        ({"keyframes": {"samples": CASE.latent(2)}, "keyframe_frames": "0, two", **HISTORY}, "one frame number"),
        ({"keyframes": {"samples": CASE.latent(1)}, **HISTORY}, "nothing says where"),
        ({"keyframes": {"samples": CASE.latent(2)}, "keyframe_frames": "0, 99", **HISTORY}, "past the end"),
    ]:
        with pytest.raises(ValueError, match=named):
            sample(**arguments | change)
    assert not calls


@pytest.mark.parametrize("name", ["wan", "svd"])
@pytest.mark.parametrize("cfg, scale, fade", [(2.0, 2.0, 1.0), (5.0, 2.0, 0.25), (5.0, 4.0, 0.75), (5.0, -1, 0.0)])
def test_the_negative_pass_sees_a_fainter_past(name, cfg, scale, fade):
    """The context is a given clip, so what each pass should see of it is known."""
    case, seen = CASES[name], {}
    model, start = case.model.clone(), case.latent(3)

    def watch(executor, x, *args, **kwargs):
        options = args[4]
        for kind, part in zip(options["cond_or_uncond"], x.chunk(len(options["cond_or_uncond"])), strict=True):
            seen.setdefault(kind, (part, float(args[0][0])))
        return executor(x, *args, **kwargs)

    inner = type(model.model)._apply_model
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(model.model), "_apply_model", lambda self, *a, **k: watch(inner.__get__(self), *a, **k))
        window = 21 if case.axis else 6
        settings = {"cfg": cfg, "history_scale": scale, "window": window, "start_latent": {"samples": start}, "lag": 4}
        sample(model, case.latent(6), case.prompt(1), case.prompt(2), **settings)
    (positive, sigma), (negative, _) = seen[0], seen[1]
    clean = model.model.process_latent_in(start)
    signal = posing.signal(clean, 1 - sigma if name == "wan" else 1, sigma, 0.5)
    hidden = fade * (signal - signal.mean((-1, -2), keepdim=True))
    past, new = (positive - negative).split(3, case.axis)
    assert torch.allclose(past, hidden, atol=1e-4 * (1 + sigma)) and not new.any()


@pytest.mark.parametrize("cfg, scale", [(1.0, 2.0), (2.0, 3.0), (2.0, 0.5)])
def test_a_history_scale_that_cannot_act_is_refused(cfg, scale):
    with pytest.raises(ValueError, match="between 1 and cfg"):
        sample(CASE.model, CASE.latent(12), PROMPT, cfg=cfg, history_scale=scale)


@pytest.mark.parametrize("cfg", [1.0, 3.0])
@pytest.mark.parametrize(
    "settings",
    [{"preset": "default"}, {"preset": "fifo", "context": 4}, {"scheme": "combined", "history_scale": 2.0}],
    ids=str,
)
def test_the_cost_shown_is_the_cost_of_the_run(cfg, settings):
    model, calls = watched(CASE.model)
    sample(model, CASE.latent(20), PROMPT, NEGATIVE, cfg=cfg, **settings, **HISTORY if "scheme" in settings else {})
    assert previews.cost(77, 4, 21, 4, cfg, **settings)["passes"] == sum(len(call["input"]) for call in calls)


def test_tail_correlation_turns_off_the_fresh_noise_that_would_wash_it_out():
    def made(**settings):
        return sample(CASE.model, CASE.latent(9) * 0, PROMPT, PROMPT, preset="fifo", window=17, **settings)

    assert torch.equal(made(), made(eta=1.0))
    assert torch.equal(made(tail_correlation=0.5), made(tail_correlation=0.5, eta=0.0))
    assert not torch.equal(made(tail_correlation=0.5), made(eta=0.0))
