"""The real server, started as the demo command starts it."""

import json
import re
import time
from pathlib import Path

import av
import pytest
import torch
from comfyui_tiara.benchmarks import judge
from comfyui_tiara.tools.client import widget_names
from comfyui_tiara.tools.server import ON_CPU, Server

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "workflows" / "demo_story.json"


def pixels(path):
    with av.open(str(path)) as container:
        return torch.stack([torch.from_numpy(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)])


def inputs_of(graph, kind):
    return next(node["inputs"] for node in graph.values() if node["class_type"] == kind)


def test_the_demo_follows_its_script(server):
    video = pixels(server.video(server.run(server.graph(DEMO))))
    assert video.shape == (241, 256, 256, 3)
    small = torch.nn.functional.avg_pool2d(video.permute(3, 0, 1, 2) / 127.5 - 1, 4)
    seen = judge.read(small)
    for hold, place, hour in (
        (range(0, 33), "on grass", "at noon"),
        (range(96, 129), "on sand", "at sunset"),
        (range(192, 241), "on water", "at night"),
    ):
        assert {(seen.place[frame], seen.time[frame]) for frame in hold} == {(place, hour)}
    sky = small[:, :, 20].median(-1).values
    assert sky.diff(dim=1).norm(dim=0).max() < 0.4 * (sky[:, 128] - sky[:, 192]).norm()
    assert seen.alone.float().mean() > 0.9


def test_a_pasted_story_drives_the_stock_sampler(server):
    graph = server.graph(DEMO)
    inputs_of(graph, "TiARA_PromptSplit")["script"] = (
        "{“0”: “At noon, a red box moves left on grass”,\r\n“18”: “a red box moves right on grass at noon <hypernet:x:1>”}"
    )
    inputs_of(graph, "TiARA_PromptSplit")["transition"] = 0.5
    inputs_of(graph, "EmptyHunyuanLatentVideo")["length"] = 29
    sampler = next(node for node in graph.values() if node["class_type"] == "TiARA_QueueSampler")
    kept = {
        name: sampler["inputs"][name]
        for name in ("model", "positive", "negative", "latent_image", "seed", "steps", "cfg")
    }
    sampler.update(
        class_type="KSampler", inputs=kept | {"sampler_name": "euler", "scheduler": "simple", "denoise": 1.0}
    )
    outputs = server.run(graph)
    seen = judge.read(torch.nn.functional.avg_pool2d(pixels(server.video(outputs)).permute(3, 0, 1, 2) / 127.5 - 1, 4))
    assert seen.velocity[:8, 0].mean() < -0.3 and seen.velocity[-8:, 0].mean() > 0.3
    assert "no hypernetworks" in json.dumps(outputs)


def test_errors_reach_the_user(server):
    graph = server.graph(DEMO)
    inputs_of(graph, "TiARA_PromptSplit")["script"] = "0s: a red ball\n48: a blue box"
    with pytest.raises(RuntimeError, match=r"TiARA_PromptSplit: Line 2 \(48: a blue box\).*48s or 48f"):
        server.run(graph)


def test_unknown_words_are_reported(server):
    graph = server.graph(DEMO)
    inputs_of(graph, "TiARA_PromptSplit")["script"] = "0f-4f: a purple giraffe"
    server.run(graph)
    log = server.log.read_text()
    assert "The demo model knows only: a the" in log and log.count('Unknown word: "giraffe"') == 1


def test_a_video_saved_at_another_rate_than_the_script_is_named(server):
    graph = server.graph(ROOT / "tests" / "data" / "frozen" / "0.3.0" / "demo_from_a_picture.workflow.json")
    inputs_of(graph, "TiARA_Story")["script"] = "0s-1s: a ball"
    server.run(graph)
    assert "is timed at" not in server.log.read_text()
    inputs_of(graph, "TiARA_Story")["script"], inputs_of(graph, "TiARA_DecodeLong")["fps"] = "0s-1s: a box", 24
    server.run(graph)
    assert "timed at 16 fps, but the video is saved at 24" in server.log.read_text()

    graph["picture"] = {"class_type": "EmptyImage", "inputs": {"width": 8, "height": 8, "batch_size": 1, "color": 0}}
    inputs_of(graph, "TiARA_Story")["ref_images.ref_image_0"] = ["picture", 0]
    with pytest.raises(RuntimeError, match="Wan does not read pictures with its text"):
        server.run(graph)


def test_the_node_contract_only_grows(server):
    """`contract.json` lists each released node's inputs, widgets and outputs, in order."""
    released = json.loads((ROOT / "tests" / "data" / "contract.json").read_text())
    ours = {name: schema for name, schema in server.request("/object_info").items() if name.startswith("TiARA_")}
    assert ours.keys() == released.keys()
    for name, schema in ours.items():
        now = {
            "inputs": [*schema["input_order"]["required"], *schema["input_order"].get("optional", [])],
            "widgets": widget_names(schema),
            "outputs": schema["output"],
        }
        for part, names in released[name].items():
            assert now[part][: len(names)] == names, (name, part)
        assert all(
            spec[1].get("tooltip")
            for group in ("required", "optional")
            for spec in schema["input"].get(group, {}).values()
        )


def test_each_edit_of_a_film_costs_only_what_it_changed(tmp_path):
    """A minute of eight scenes, with two cuts and two pictures. It is rerolled, redone, killed and extended."""
    server, places = Server(tmp_path, *ON_CPU), ["grass at noon", "sand at sunset", "water at night"]

    def filmed(reroll="", end=60, redo=False):
        graph = server.graph(ROOT / "workflows" / "demo_film.json")
        flags = {1: reroll, 2: " --cut", 4: " --picture 1", 6: " --cut --picture 2"}
        times = [f"{7.5 * index}s" for index in range(7)] + [f"52.5s-{end}s"]
        lines = (
            f"{time}: a big ball moves right on {places[i % 4 % 3]}{flags.get(i, '')}" for i, time in enumerate(times)
        )
        inputs_of(graph, "TiARA_Story")["script"], inputs_of(graph, "TiARA_Redo")["ranges"] = (
            "\n".join(lines),
            "20s-23s",
        )
        inputs_of(graph, "TiARA_DecodeLong")["crf"] = 0
        if not redo:
            inputs_of(graph, "TiARA_DecodeLong")["samples"] = inputs_of(graph, "TiARA_Redo")["samples"]
        return graph

    def run(graph):
        start = len(server.log.read_text())
        video = pixels(server.video(server.run(graph)))
        return video, re.findall(r"Reused (\d+) of (\d+) windows.*sampled (.*)\.", server.log.read_text()[start:])

    def changed(a, b):
        """The first and the last second that differs by more than the video codec does."""
        frames = ((a.float() - b[: len(a)]).abs().mean((1, 2, 3)) > 1.5).nonzero()[:, 0] / 16
        return float(frames.min()), float(frames.max())

    with server:
        first, reused = run(filmed())
        assert len(first) == 961 and not reused
        rerolled, reused = run(filmed(" --seed 7"))
        assert [sampled for *_, sampled in reused] == ["7.5s-15.0s"]
        assert changed(first, rerolled)[0] > 7.4 and changed(first, rerolled)[1] < 15.1
        redone, reused = run(filmed(" --seed 7", redo=True))
        assert changed(rerolled, redone)[0] > 19.5 and changed(rerolled, redone)[1] < 24
        windows = len(list(tmp_path.glob("output/*/windows/*.safetensors")))
        server.queue(filmed(" --seed 7", 100, redo=True))
        while len(list(tmp_path.glob("output/*/windows/*.safetensors"))) < windows + 4:
            time.sleep(0.01)
    with server:
        longer, (film, retake) = run(filmed(" --seed 7", 100, redo=True))
        assert 64 < float(film[2].partition("s")[0]) < 100 and retake[2] == "nothing"
        assert len(longer) == 1601
        assert (redone[:900].float() - longer[:900]).abs().mean((1, 2, 3)).max() < 1.5
        fresh = filmed(" --seed 7", 100, redo=True)
        for node in fresh.values():
            node["inputs"] |= {"resume": False} if "resume" in node["inputs"] else {}
        assert torch.equal(run(fresh)[0], longer)
