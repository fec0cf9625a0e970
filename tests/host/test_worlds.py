"""The samplers where the right answer is known: with an exact denoiser, and on the trained demo weights."""

from dataclasses import replace

import pytest
import torch
from comfyui_tiara.benchmarks import exact, judge, trials
from comfyui_tiara.benchmarks.methods import Method
from comfyui_tiara.benchmarks.stories import MEASURES, Story
from comfyui_tiara.nodes import samplers
from comfyui_tiara.tiara.host.media import demo
from comfyui_tiara.tiara.sampling import posing
from drive import sample


def worst_step(found):
    return max(step for _, step in found.values())


@pytest.mark.parametrize("steps, shift", exact.SCHEDULES)
@pytest.mark.parametrize("cfg, eta", [(1.0, 0.0), (5.0, 1.0)])
def test_strength_holds_and_seams_are_no_worse_than_context_windows(steps, shift, cfg, eta):
    videos = 2 if steps > 4 else exact.VIDEOS
    ours = exact.measured(Method("queue", {"steps": steps, "cfg": cfg, "eta": eta}), shift=shift, videos=videos)
    windows = exact.WINDOWS.but(steps=steps, cfg=cfg, sampler="euler_ancestral" if eta else "euler")
    theirs = exact.measured(windows, shift=shift, videos=videos)
    assert all(0.85 < strength < 1.15 for strength, _ in ours.values())
    assert worst_step(ours) <= worst_step(theirs)


def test_the_exact_world_fails_each_part_left_out(monkeypatch):
    ours = Method("queue", {"steps": 4, "cfg": 1.0, "memory": "off"})
    with monkeypatch.context() as patch:
        patch.setattr(posing, "signal", lambda clean, a, b, share: (a + (1 - share) * b) * clean)
        patch.setattr(posing, "corrected", lambda denoised, *_: denoised)
        assert exact.measured(ours.but(steps=30), shift=8.0, videos=1)["coarse"][0] > 2
    for name, without in (
        ("corrected", lambda denoised, *_: denoised),
        ("fade_in", lambda count: torch.zeros(count, 1, 1)),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(posing, name, without)
            assert worst_step(exact.measured(ours, videos=2)) > 1.9


@pytest.mark.parametrize("kind", ["picture", "clean"])
def test_a_trained_form_is_all_but_exact(kind):
    """The ideal denoiser of these kinds is checked too: it must read the given frames, or the joins would jump."""
    found = exact.measured(Method("queue", {"steps": 30, "cfg": 1.0}), kind, videos=2)
    assert all(0.85 < strength < 1.15 and step < 1.25 for strength, step in found.values())


def test_four_steps_from_a_picture_keep_the_subject_moving():
    method = Method("queue", {"steps": 4, "cfg": 1.0}).with_blend()
    jobs = trials.Trial(method, "image_to_video_4_steps", 141, range(2000, 2004), seeds=2).jobs()
    rows = [trials.run_job(job)[1] for job in jobs]
    found = {name: torch.tensor([row[name] for row in rows]).mean() for name in ("lost subject", "motion")}
    assert found["lost subject"] < 0.03 and found["motion"] > 0.85


def begun(weights, stories, frames, **settings):
    """Videos that start from each story's first picture."""
    model, clip, vae = weights
    for seed, story in enumerate(stories):
        start = {"samples": vae.encode(story.render()[:, :1].movedim(0, -1) / 2 + 0.5)}
        positive, negative = (clip.encode_from_tokens_scheduled(clip.tokenize(text)) for text in (story.prompts[0], ""))
        latent = torch.zeros(4, 16, (frames + 3) // 4, 8, 8)
        made = sample(
            model, latent, positive, negative, seed=seed, steps=12, window=0, start_latent=start, vae=vae, **settings
        )
        yield from ((story, video.movedim(-1, 0) * 2 - 1) for video in vae.decode(made))


def breaks(**settings):
    """Of 32 videos. No prompt names the colour or the place, so only the picture can give them."""
    drawn, count = [Story.draw(seed, 29) for seed in range(3, 51, 6)], 0
    stories = [replace(each, scenes=(replace(each.scenes[0], own_colour=None, marking=None),)) for each in drawn]
    for story, video in begun(demo.load(), stories, 29, **settings):
        seen = judge.read(video[:, :9])
        count += seen.colour[8] != story.scenes[0].colour or float(seen.velocity.norm(dim=1).max()) > 6
    return count


@pytest.mark.parametrize("preset", ["default", "fifo"])
def test_text_to_video_weights_go_on_from_a_start_picture(preset, monkeypatch):
    found = breaks(preset=preset)
    monkeypatch.setattr(posing, "HINT", 0)
    monkeypatch.setattr(posing, "corrected", lambda denoised, *_: denoised)
    assert found <= 2 < breaks(preset=preset)


def test_clean_frames_carry_a_model_that_was_trained_with_them():
    model, clip, vae = demo.load("per_frame")
    found = [story.measure(video) for story, video in begun((model, clip, vae), [Story.draw(3, 101)], 101)]
    means = dict(zip(MEASURES, torch.stack(found).mean(0).tolist(), strict=True))
    assert means["lost subject"] < 0.02 and means["colour drift"] < 0.05 and means["motion"] > 0.9


def test_the_history_sampler_goes_on_from_each_keyframe():
    model, clip, vae = demo.load("per_frame")
    scene = replace(Story.draw(1, 29).scenes[0], action="stands still", own_colour=None, marking=None)
    pictures = [
        replace(scene, colour=colour).render()[:, :1].movedim(0, -1) / 2 + 0.5 for colour in ("red", "blue", "blue")
    ]
    positive, negative = (clip.encode_from_tokens_scheduled(clip.tokenize(text)) for text in (scene.caption(False), ""))
    keyframes = {"samples": torch.cat(list(map(vae.encode, pictures)))}
    made = sample(
        model,
        torch.zeros(4, 16, 25, 8, 8),
        positive,
        negative,
        samplers.HistorySampler,
        window=29,
        steps=8,
        keyframes=keyframes,
    )
    for video in vae.decode(made):
        colours = judge.read(video.movedim(-1, 0) * 2 - 1).colour
        assert set(colours[:12]) == {"red"} and set(colours[52:]) == {"blue"}
