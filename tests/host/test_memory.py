"""A scene keeps its colours, and a subject comes back after a cut."""

import pytest
import torch
from comfy_extras import nodes_wan
from comfyui_tiara.benchmarks import contest, cutaway, exact, gaussian, trials
from comfyui_tiara.benchmarks.methods import Method
from comfyui_tiara.benchmarks.peers import Task
from comfyui_tiara.nodes import long_sampler
from comfyui_tiara.tiara.host.sampler.timeline import CUTS
from drive import node, parts, stock
from films import film, loaded

every = pytest.mark.parametrize("name", ["wan", "wan22_i2v", "wan_5b", "ltx2", "minimax"])
CUTAWAY = "0s: a fox runs\n4s: an owl flies --cut{}\n8s: a branch sways --cut\n12s-15s: the owl sleeps --cut"


def make(name, script, **settings):
    return film(name, script, saves=False, steps=1, **settings)


def shots(made):
    starts = [start + lead.shape[2] for start, lead in made.latent[CUTS].items()]
    return made.tracks[0].tensor_split(starts, 2)


@pytest.mark.parametrize("kind", ["picture", "clean"])
def test_a_model_that_darkens_each_clip_is_held(kind):
    model, text = gaussian.model(5.0, kind), [[torch.zeros(1, 4, 16), {}]]
    space, network = model.model.latent_format, model.model.diffusion_model
    factors, ideal = torch.tensor(space.latent_rgb_factors), network.forward
    darker = (torch.full((3,), 0.06) @ torch.linalg.pinv(factors)).view(-1, 1, 1, 1)
    network.forward = lambda x, *args, **more: ideal(x, *args, **more) + darker * 4
    picture = space.process_out(gaussian.picture()) if kind == "picture" else None
    task = Task(model, None, [text], text, torch.zeros(2, 16, 61, 24, 24), 6, 0, picture, torch.zeros(1, 16, 1, 24, 24))

    def fall(memory):
        made = Method("queue", {"steps": 4, "cfg": 1.0, "memory": memory}).run(task, text)
        light = (space.process_in(made).movedim(1, -1) @ factors).mean((0, 2, 3, 4))
        return float(light[1:7].mean() - light[-12:].mean())

    assert fall("off") == fall("characters") > 0.15 and abs(fall("auto")) < 0.3 * fall("off")


@pytest.mark.parametrize("kind", list(contest.SETTINGS))
def test_it_does_no_harm_with_an_exact_denoiser(kind):
    method = Method("queue", {"steps": 8, "cfg": 1.0})
    held, free = (exact.measured(method.but(memory=memory), kind, videos=2) for memory in ("auto", "off"))
    assert held != free and all(held[band] == pytest.approx(free[band], abs=0.04) for band in held)


def test_the_demo_subject_keeps_its_colour_while_night_falls():
    def measured(memory):
        setting = contest.SETTINGS["picture"]
        jobs = trials.Trial(setting.ours.but(memory=memory), setting.weights, 293, range(1001, 1025, 2), 1).jobs()
        rows = [trials.run_job(job)[1] for job in jobs]
        return {name: float(torch.tensor([row[name] for row in rows]).mean()) for name in rows[0]}

    held, free = measured("auto"), measured("off")
    assert held["colour drift"] < 0.8 * free["colour drift"] and held["disobeyed"] < 0.03 and held["motion"] > 0.95


@every
def test_the_first_window_and_a_reworked_video_are_left_alone(name):
    held, free = (make(name, "0s-9s: a fox", memory=memory) for memory in ("auto", "off"))
    assert torch.equal(held.tracks[0][:, :, :8], free.tracks[0][:, :, :8]) and not held.equals(free)
    again = [make(name, "0s-9s: a fox", latent=held.latent, denoise=0.5, length=0, memory=m) for m in ("auto", "off")]
    assert again[0].equals(again[1])


def test_a_control_video_keeps_its_say():
    model, clip, vae = loaded("wan_vace")
    text = clip.encode_from_tokens_scheduled(clip.tokenize("a fox"))
    positive, negative, latent, _ = stock(
        nodes_wan.WanVaceToVideo, text, text, vae, 32, 32, 97, 1, 1.0, torch.rand(97, 32, 32, 3)
    )
    inputs = parts(model, positive, negative, steps=1) | {"latent_image": latent, "window": 33, "vae": vae}
    assert torch.equal(*(node(long_sampler.LongSampler, **inputs, memory=m)["samples"] for m in ("auto", "off")))


@every
def test_a_shot_reads_its_own_subjects_first_shot_and_no_other(name):
    def changed(script, **settings):
        before, after = (shots(make(name, text, **settings)) for text in (CUTAWAY.format(""), script))
        return [not torch.equal(a, b) for a, b in zip(before, after, strict=True)]

    assert changed(CUTAWAY.format(" --seed 7")) == [False, True, False, True]
    assert changed(CUTAWAY.format(" --seed 7"), memory="off") == [False, True, False, False]
    assert changed(CUTAWAY.format("").replace("sways", "sways --seed 7")) == [False, False, True, False]


@every
@pytest.mark.parametrize("flags", ["--cut", "", "--cut --picture 1"])
def test_a_range_finds_its_subject_in_an_earlier_shot(name, flags):
    script = CUTAWAY.format("").replace("flies --cut", f"flies {flags}")
    whole, part = make(name, script), make(name, script, only="13s-end")
    assert torch.equal(whole.tracks[0][:, :, -3:], part.tracks[0][:, :, -3:]) and len(part.calls) < len(whole.calls)
    assert len(whole.calls) > len(make(name, script, memory="off").calls) or name == "wan22_i2v"


@every
def test_a_film_with_a_cutaway_is_reused_whole(name):
    first, again = (film(name, CUTAWAY.format(""), steps=1) for _ in range(2))
    assert again.equals(first) and len(again.calls) == 1


def test_a_return_with_no_vae_is_made_and_reported(caplog):
    assert make("ltx2", CUTAWAY.format(""), vae=None).tracks[0].isfinite().all()
    assert "no vae is connected to make one" in caplog.text


def test_the_demo_subject_comes_back_after_a_cutaway():
    def back(memory):
        return torch.cat([cutaway.measure("per_frame", story, memory)[0] for story in (100, 101)]).all(1).float().mean()

    assert back("auto") > 0.6 > 0.4 > back("off")
