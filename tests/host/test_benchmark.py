"""The benchmark must be right before its figures mean anything."""

from dataclasses import replace
from itertools import product

import pytest
import torch
from comfy_extras.nodes_context_windows import WanContextWindowsManualNode
from comfyui_tiara.benchmarks import contest, trials
from comfyui_tiara.benchmarks.host import ksampler, node
from comfyui_tiara.benchmarks.methods import Method
from comfyui_tiara.benchmarks.stories import MEASURES, Story
from comfyui_tiara.tiara.host.media import demo
from comfyui_tiara.tools.training import world


def judged(story, video):
    return dict(zip(MEASURES, story.measure(video).tolist(), strict=True))


def changed(story, **fields):
    return replace(story, scenes=tuple(replace(scene, **fields) for scene in story.scenes))


@pytest.mark.parametrize("shape, size", list(product(world.SHAPES, world.RADII)))
def test_the_judge_finds_no_fault_in_a_true_video(shape, size):
    story = changed(Story.draw(5, 97), shape=shape, size=size, speed=1.0)
    found = judged(story, story.render())
    assert found["lost subject"] == found["disobeyed"] == 0 and found["colour drift"] < 0.001
    assert found["motion"] == pytest.approx(1, abs=0.02) and found["jerk"] < 0.2


def test_the_judge_finds_each_fault():
    red, blue = (tuple(world.rgb(world.COLOURS[name]).tolist()) for name in ("red", "blue"))
    story = changed(Story.draw(3, 60), own_colour=red, action="moves left", time="at noon", speed=1.0)
    true = story.render()

    def second_half(video):
        return judged(story, torch.cat([true[:, :30], video[:, 30:]], 1))

    assert second_half(changed(story, own_colour=blue).render())["colour drift"] == pytest.approx(0.29, abs=0.02)
    assert second_half(changed(story, time="at night").render())["disobeyed"] == pytest.approx(0.5, abs=0.02)
    assert second_half(true.median(-1, keepdim=True).values.expand_as(true))["lost subject"] == 0.5
    assert second_half(true.roll(20, -1))["jerk"] > 0.6
    assert judged(story, true[:, :1].expand_as(true))["motion"] == 0


def test_batched_context_windows_are_the_hosts_own():
    (model, clip, vae), story = demo.load(), Story.draw(1, 65)
    settings = {"steps": 3, "cfg": 2.0, "overlap": 12, "schedule": "standard_uniform"}
    batch = Method("windows", settings).sample(model, clip, vae, story, 0, 2)
    negative, *texts = (clip.encode_from_tokens_scheduled(clip.tokenize(text)) for text in ("", *story.prompts))
    windowed = node(
        WanContextWindowsManualNode, model=model, context_length=29, context_overlap=12, split_conds_to_windows=True
    )
    alone = ksampler(windowed, texts[0] + texts[1], negative, {"samples": batch[:1] * 0}, 0, 3, 2.0)["samples"]
    assert torch.allclose(batch[:1], alone, atol=1e-2)


@pytest.mark.parametrize(
    "kind, name", [("text", "ours"), *product(("picture", "clean"), ("chain from the last frame", "masked prefix"))]
)
def test_a_job_follows_its_story_and_counts_its_cost(kind, name):
    setting = contest.SETTINGS[kind]
    method = setting.methods[name].but(steps=12, cfg=2.0)
    (job,) = trials.Trial(method, setting.weights, frames=69, stories=range(4, 5), seeds=1).jobs()
    found = trials.run_job(job)[1]
    assert found["disobeyed"][0] < 0.4 and found["lost subject"][0] < 0.2 and 24 < found["evaluations"][0] < 80
