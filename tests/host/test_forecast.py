"""What the timeline says of the next run, against that run's own keys."""

import os
from collections import deque
from copy import deepcopy
from io import BytesIO

import films
import folder_paths
import numpy as np
import pytest
from comfy_extras import nodes_custom_sampler, nodes_hunyuan
from comfyui_tiara.nodes import costs, long_sampler, previews, samplers, story, takes
from comfyui_tiara.nodes import demo as demo_nodes
from comfyui_tiara.tiara.host import report
from comfyui_tiara.tiara.host.editor import pictures, runs
from comfyui_tiara.tiara.sampling.plans.blocks import Blocks
from comfyui_tiara.tiara.sampling.plans.queue import Queue
from PIL import Image

import nodes

FILM = """0s-3s: a red ball moves right
4s-6s: a red ball moves up, and says "Here I come."
8s: a yellow box moves left --cut
11s-13s: a yellow box moves down"""
# Each is made to the script before it: (old text, new text, whether any window is reused)
EDITS = [
    ("moves down", "moves down --seed 5", True),
    ("13s", "15s", True),
    ("moves up,", "moves left,", True),
    ("--cut", "--cut --picture 2", None),  # H3 then reads another picture with every scene
    ("4s-6s", "4.5s-6s", True),
    ("8s:", "7s:", None),
    ("ball moves right", "box moves right", None),
    ("--cut --picture", "--picture", None),
    ("15s", "12s", True),
    ("moves down", "moves down --neg red", False),
]


class Foreign:
    RELATIVE_PYTHON_MODULE, RETURN_TYPES = "custom_nodes.theirs", ("MODEL",)


class Dice(Foreign):
    @classmethod
    def IS_CHANGED(cls):
        return float("nan")


@pytest.fixture(autouse=True)
def known_nodes(monkeypatch):
    custom = nodes_custom_sampler
    kinds = [*story.NODES, *long_sampler.NODES, *samplers.NODES, *takes.NODES, *demo_nodes.NODES]
    for kind in [*kinds, custom.RandomNoise, custom.CFGGuider, nodes_hunyuan.EmptyHunyuanLatentVideo]:
        monkeypatch.setitem(nodes.NODE_CLASS_MAPPINGS, kind.GET_SCHEMA().node_id, kind)
    for kind in (Foreign, Dice):
        monkeypatch.setitem(nodes.NODE_CLASS_MAPPINGS, kind.__name__, kind)
    monkeypatch.setattr(runs, "_runs", deque(maxlen=runs.KEPT))


def graph_of(script, **changes):
    """The wiring of `films.film`. A change is a node's class and inputs."""
    sampler = {"noise": ["noise", 0], "guider": ["guider", 0], "latent_image": ["latent", 0], "length": ["story", 3]}
    parts = {
        "model": ("TiARA_DemoModel", {}),
        "story": ("TiARA_Story", {"model": ["model", 0], "script": script, "fps": 0}),
        "noise": ("RandomNoise", {"noise_seed": 1}),
        "guider": ("CFGGuider", {"model": ["story", 0], "positive": ["story", 1], "cfg": 1}),
        "latent": ("EmptyHunyuanLatentVideo", {"length": 49}),
        "1": ("TiARA_LongSampler", sampler),
    }
    return {key: {"class_type": kind, "inputs": inputs} for key, (kind, inputs) in (parts | changes).items()}


@pytest.fixture
def run(monkeypatch):
    def run(name, graph, **settings):
        monkeypatch.setattr(report, "running", lambda: report.Running("1", "job", deepcopy(graph), "flow"))
        films.film(name, graph["story"]["inputs"]["script"], steps=1, **settings)
        return runs.of_sampler("flow", "1")[0]

    return run


def lane(graph, varying=()):
    return previews.film(graph, "flow", "story", varying, graph["story"]["inputs"]["script"])["lanes"][-1]


@pytest.mark.parametrize(
    "name, settings",
    [("wan", {}), ("wan", {"loop": True}), ("wan22_i2v", {}), ("wan_vace", {}), ("ltx2", {}), ("minimax", {})],
    ids=str,
)
def test_each_edit_reuses_what_was_forecast(run, name, settings):
    script, saved = FILM, set(run(name, graph_of(FILM), **settings).keys)
    assert lane(graph_of(FILM))["scenes"] == ["reused"] * 4
    for old, new, reuses in EDITS:
        script = script.replace(old, new)
        forecast, ran = lane(graph_of(script)), run(name, graph_of(script), **settings)
        shown = [(own, key in saved) for own, key in zip(ran.stretches, ran.keys, strict=True) if own]
        assert [window[:2] for window in forecast["windows"]] == [(own.start, own.stop) for own, _ in shown], new
        states = [window[2] for window in forecast["windows"]]
        assert all(is_reused for state, (_, is_reused) in zip(states, shown, strict=True) if state == "reused"), new
        assert reuses in (None, "reused" in states), new
        saved |= set(ran.keys)


@pytest.mark.parametrize("name", ["wan", "wan22_i2v", "ltx2", "minimax"])
def test_a_shot_is_forecast_to_follow_the_first_appearance_of_its_subject(run, name):
    script = "0s: a fox runs\n2s: an owl flies --cut\n4s: a cat sits --cut\n6s-8s: the owl sleeps --cut"
    saved = set(run(name, graph_of(script)).keys)
    for old, scenes in (("flies", ["reused", "new", "reused", "new"]), ("sits", ["reused", "reused", "new", "reused"])):
        graph = graph_of(script.replace(old, f"{old} --seed 3"))
        forecast, ran = lane(graph), run(name, graph)
        reused = [key in saved for own, key in zip(ran.stretches, ran.keys, strict=True) if own]
        assert forecast["scenes"] == scenes and [window[2] == "reused" for window in forecast["windows"]] == reused


SHORT = "0s: a red ball\n4s-5s: a box --cut"
GUIDED = {"model": ["story", 0], "positive": ["story", 1], "cfg": 1}


@pytest.mark.parametrize(
    "ran, now, doubt",
    [
        ({}, {"noise": ("RandomNoise", {"noise_seed": 2})}, "seed has changed"),
        ({}, {"guider": ("CFGGuider", GUIDED | {"cfg": 2})}, "cfg has changed"),
        ({"model": ("Foreign", {})}, {}, "another pack"),
        ({"model": ("Dice", {})}, {}, "something else in each run"),
        ({"latent": ("KSampler", {"latent_image": ["noise", 0], "positive": ["story", 1]})}, {}, "another sampler"),
        ({"latent": ("ConditioningZeroOut", {"conditioning": ["story", 1]})}, {}, "first scene"),
        ({"noise": ("RandomNoise", {"noise_seed": ["story", 3]})}, {}, "length has changed"),
    ],
)
def test_what_cannot_be_told_is_unknown(run, ran, now, doubt):
    run("wan", graph_of(SHORT, **ran))
    edited = SHORT.replace("5s", "6s") if "length" in doubt else SHORT.replace("red", "blue")
    forecast = lane(graph_of(edited, **ran | now))
    assert forecast["scenes"] == ["unknown"] * 2 and doubt in forecast["doubt"]


@pytest.mark.parametrize("name", ["wan_5b", "ltx2", "minimax"])
def test_each_finished_stretch_has_a_moving_preview_and_each_scene_a_still(run, name):
    ran = run(name, graph_of(SHORT))
    assert all(ran.previews) and Image.open(BytesIO(ran.previews[0])).n_frames > 1
    stills = previews.film(graph_of(SHORT), "flow", "story", (), SHORT)["stills"]
    assert len({pictures.still(ran, each["frame"]) for each in stills}) == 2


def test_files_and_settings_outside_the_graph_count(run, tmp_path, monkeypatch):
    monkeypatch.setattr(folder_paths, "input_directory", str(tmp_path))
    (picture := tmp_path / "start.png").write_bytes(b"one")
    graph = graph_of(SHORT, latent=("LoadImage", {"image": picture.name}))
    first = run("wan", graph)
    assert lane(graph)["scenes"] == ["reused", "reused"]
    assert lane(graph, varying=["noise"])["scenes"] == ["unknown"] * 2
    os.remove(tmp_path / "output" / "tiara_resume" / "windows" / f"{first.keys[-1]}.safetensors")
    assert lane(graph)["scenes"] == ["reused", "new"]
    picture.write_bytes(b"another")
    assert "file" in lane(graph)["doubt"]
    run("wan", graph, resume=False)
    assert "resume is off" in lane(graph)["doubt"]


@pytest.mark.parametrize("name, maker", [("wan", "EmptyHunyuanLatentVideo"), ("wan22_i2v", "WanImageToVideo")])
def test_the_windows_are_estimated_before_a_run(run, name, maker):
    graph = graph_of(FILM, latent=(maker, {"length": 49} | ({"start_image": ["model", 0]} if "i2v" in name else {})))
    estimated, windows = lane(graph)["windows"], costs.sampler(graph, "1")["arguments"]["windows"]
    ran = run(name, graph_of(FILM))
    assert estimated == [(own.start, own.stop, "estimated") for own in ran.stretches if own]
    assert windows == [call["input"].shape[2] for call in films.CALLS]


@pytest.mark.parametrize(
    "expression, window",
    [
        ("floor (a * 16 + 1)", 49),
        ("max(5, round(a * 24)) + (5 - (max(5, round(a * 24)) % 17)) % 17", 73),
        *((each, None) for each in ("a ** 4", "pow(a, 4)", "a.real", "a / 0", "b", "a +")),
    ],
)
def test_a_length_is_followed_through_plain_arithmetic(expression, window):
    graph = graph_of(
        FILM,
        seconds=("PrimitiveFloat", {"value": 3.0}),
        frames=("ComfyMathExpression", {"expression": expression, "values.a": ["seconds", 0]}),
        latent=("EmptyHunyuanLatentVideo", {"length": ["frames", 1]}),
    )
    assert costs.sampler(graph, "1").get("arguments", {}).get("window") == window


def test_a_request_that_is_too_large_is_refused_before_any_work(monkeypatch):
    for plan, listing in ((Queue, "sweeps"), (Blocks, "windows")):
        monkeypatch.setattr(plan, listing, lambda *_: pytest.fail("It was planned."))
    for window in (16384, 4000):
        with pytest.raises(ValueError, match="too large"):
            costs.cost(10**6, 4, window, 20, 5.0, preset="fifo", context=window - 7)
    graph = graph_of("0s-6000s: a fox")
    graph["1"]["inputs"] |= {"window": 16384, "context": 16376}
    assert not lane(graph)["windows"]
    with pytest.raises(ValueError, match="style is longer"):
        previews.script("a fox", fps=16, style="ink " * 50_000)


def test_the_demo_models_stills_have_its_videos_colours(run):
    script = "0s-1s: a red ball moves up on grass at noon"
    ran = run("shared", graph_of(script))
    video = films.loaded("shared")[2].decode(films.film("shared", script, steps=1).latent["samples"])
    still = np.array(Image.open(BytesIO(pictures.still(ran, 0)))) / 255
    assert still.mean((0, 1)) == pytest.approx(video[0, 0].mean((0, 1)).numpy(), abs=0.05)
