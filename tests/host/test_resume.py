import os
import shutil
from copy import deepcopy
from pathlib import Path

import comfy.model_management
import folder_paths
import pytest
import torch
from comfyui_tiara.nodes import samplers
from comfyui_tiara.nodes.takes import LoadTake
from comfyui_tiara.tiara.host.sampler import takes
from drive import blend, node, sample
from films import in_graph
from recording import recorded
from safetensors.torch import load_file
from tiny import CASES

CASE = CASES["wan"]
GRAPH = {
    "1": {"class_type": "UNETLoader", "inputs": {"unet_name": "wan.safetensors"}},
    "2": {"class_type": "TiARA_Attention", "inputs": {"model": ["1", 0], "alpha": 4.0}},
    "3": {"class_type": "TiARA_QueueSampler", "inputs": {"model": ["2", 0]}},
    "4": {"class_type": "SaveVideo", "inputs": {"filename_prefix": "a"}},
}


def story(second=2, start=32):
    return blend([CASE.prompt(1), CASE.prompt(second)], [0, start], 16)


RUN = {}  # not in a closure, where it would count as part of the model


def count(apply, call):
    RUN["calls"] += 1
    if RUN["calls"] == RUN["fail_at"]:
        raise RUN["error"]()
    return apply(call["input"], call["timestep"], **call["c"])


def run(
    graph=GRAPH,
    fail_at=None,
    error=comfy.model_management.InterruptProcessingException,
    kind=samplers.QueueSampler,
    case=CASE,
    **settings,
):
    """The video, and how many model calls it took."""
    model, kind = case.model.clone(), in_graph(kind, graph, "3")
    RUN.update(calls=0, fail_at=fail_at, error=error)
    model.set_model_unet_function_wrapper(count)
    settings = {"positive": story(), "latent": CASE.latent(16), "cfg": 1.0, "solver": "dpmpp_2m", "eta": 0.3} | settings
    return sample(model, kind=kind, **settings), RUN["calls"]


@pytest.mark.parametrize("error", [comfy.model_management.InterruptProcessingException, torch.OutOfMemoryError])
@pytest.mark.parametrize(
    "plan", [{}, {"preset": "miga", "steps": 8}, {"kind": samplers.HistorySampler}], ids=["default", "miga", "history"]
)
def test_a_broken_run_resumes_to_the_same_video(error, plan):
    whole, calls = run(**plan, resume=False)
    with pytest.raises(error):
        run(fail_at=calls * 2 // 3, error=error, **plan)
    resumed, rest = run(**plan)
    assert torch.equal(resumed, whole) and rest <= calls / 2 + 1
    again, none = run(**plan)  # as after a failed decode
    assert torch.equal(again, whole) and none <= 1  # a probe


def saved_by(release):
    """Puts that release's saved runs in the output folder, and returns the videos that it made of them."""
    folder = Path(__file__).parents[1] / "data" / f"saved_by_{release}"
    shutil.copytree(folder / "tiara_resume", takes.folder().path)
    return {name: video.float() for name, video in load_file(folder / "videos.safetensors").items()}


def load_take(key, model=CASE.model):
    return node(LoadTake, model=model, take=next(name for name in takes.names() if name.startswith(key)))


def test_a_finished_take_of_the_last_release_opens_whole():
    videos = saved_by("0.2.0")
    assert torch.allclose(load_take("23d7")["samples"], videos["finished"], atol=0.02)
    with pytest.raises(ValueError, match="another kind of model"):
        load_take("23d7", CASES["wan_5b"].model)
    with pytest.raises(ValueError, match="no saved run"):
        node(LoadTake, model=CASE.model, take="../../secret.finished.safetensors")


def test_a_take_of_format_2_opens_whole():
    videos = saved_by("0.3.0")
    latent, seed, script = LoadTake.execute(CASES["minimax"].model, "film.finished.safetensors").args
    assert all(map(torch.equal, latent["samples"].unbind(), [videos["video"], videos["sound"]]))
    assert (seed, script, list(latent["tiara_cuts"])) == (7, "0s: a fox\n1s-2s: an owl --cut", [5])


@pytest.mark.parametrize(
    "release, key", [("0.1.0", "6d5d"), ("0.1.0", "9da4"), ("0.2.0", "51ce"), ("0.2.0", "284d"), ("0.2.0", "9275")]
)
def test_an_unfinished_take_of_any_release_goes_on_from_its_progress(release, key):
    saved_by(release)
    take, runs = load_take(key), []
    x, steps = (load_file(next(takes.folder().path.glob(f"{key}*")))[name] for name in ("x", "steps"))
    video = sample(recorded(CASE.model, runs), take, story(), cfg=2.0)
    finished, least = steps == 4, int(steps[:6].min())
    assert video.isfinite().all() and least > 0
    assert torch.allclose(
        CASE.model.model.process_latent_in(video)[0, :, finished], x[finished, 0].movedim(0, 1), atol=1e-4
    )
    assert sum(len(run["calls"]) for run in runs) <= 8 - least
    if least < 4:  # the first window goes on from the very latent that was saved
        assert torch.allclose(runs[0]["calls"][0]["x"][0], x[:6, 0].movedim(0, 1), atol=1e-4)


@pytest.mark.parametrize("name", ["minimax", "ltx2_audio"])
def test_a_broken_run_with_sound_resumes_and_loads(name):
    case = CASES[name]
    settings = {
        "case": case,
        "positive": case.prompt(1),
        "latent": case.latent(7),
        "window": 0,
        "length": 121,
        "eta": 0,
    }
    whole, calls = run(**settings, resume=False)
    with pytest.raises(comfy.model_management.InterruptProcessingException):
        run(fail_at=6, **settings)
    take = load_take("", case.model)
    by_hand, rest_by_hand = run(
        **settings | {"latent": take, "length": 0, "window": 22 if name == "minimax" else 49, "resume": False}
    )
    resumed, rest = run(**settings)
    assert rest - 1 == rest_by_hand == calls - 4
    for tracks in zip(
        whole.unbind(), resumed.unbind(), by_hand.unbind(), load_take("", case.model)["samples"].unbind(), strict=True
    ):
        assert (
            torch.equal(tracks[0], tracks[1])
            and torch.equal(tracks[0], tracks[3])
            and torch.allclose(tracks[0], tracks[2], atol=1e-3)
        )


@pytest.mark.parametrize("plan", [{}, {"preset": "fifo"}], ids=["default", "fifo"])
def test_nothing_that_changes_the_video_is_reused(plan, tmp_path, monkeypatch):
    weights = tmp_path / "wan.safetensors"
    weights.write_bytes(b"1")
    monkeypatch.setitem(folder_paths.folder_names_and_paths, "diffusion_models", ([str(tmp_path)], set()))
    _, calls = run(**plan)
    changes = [
        {"seed": 1}, {"steps": 5}, {"cfg": 1.5}, {"window": 25}, {"eta": 0.0}, {"solver": "euler"}, {"scheduler": "beta"},
        {"context": 12}, {"positive": story(second=3)}, {"positive": story(start=36)}, {"latent": CASE.latent(17)},
        {"cfg": 1.5, "negative": CASE.prompt(5)}, {"start_latent": {"samples": CASE.latent(1)}}, {"length": 81},
        {"cfg": 2.0, "history_scale": 1.5}, {"denoise": 0.5, "latent": {"samples": CASE.latent(16)}},
        {"denoise": 0.5, "latent": {"samples": CASE.latent(16)}},
    ]  # fmt: skip
    for change in changes:
        assert torch.equal(run(**plan | change)[0], run(**plan | change, resume=False)[0]), change
    graph = deepcopy(GRAPH)
    graph["4"]["inputs"]["filename_prefix"] = "b"
    assert run(graph, **plan)[1] <= 1
    os.utime(weights, ns=(1, 1))
    assert run(**plan)[1] == calls


def test_two_experts_are_each_probed():
    low = CASE.build()
    low.set_model_unet_function_wrapper(count)
    settings = {"low_noise_model": low, "low_noise_below": 0.9}
    whole, calls = run(**settings)
    assert run(**settings)[1] == 2
    low.model.diffusion_model.blocks[0].ffn[0].weight.mul_(1.5)
    changed, more = run(**settings)
    assert more == calls + 2 and not torch.equal(changed, whole)
