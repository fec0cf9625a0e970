"""The real server, started as the demo command starts it."""

import json
import random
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
        "{“0”: “At noon, a red box stands still on grass”,\r\n“24”: “a red box stands still on grass at night <lora:x:1>”}"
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
    assert (seen.time[0], seen.time[-1]) == ("at noon", "at night")
    assert "no LoRA was loaded" in json.dumps(outputs)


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
    graph = server.graph(ROOT / "workflows" / "demo_from_a_picture.json")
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


def test_a_killed_server_resumes_to_the_same_video(server, tmp_path):
    """Five minutes and ten prompts. Each kill comes at a random moment after a new save."""
    graph = server.graph(DEMO)
    scenes = [
        f"a red ball moves {way} on {place} at {hour}"
        for way, place, hour in zip(
            ["left", "up"] * 5, ["grass", "sand", "water"] * 4, ["noon", "night"] * 5, strict=False
        )
    ]
    inputs_of(graph, "TiARA_PromptSplit").update(script="\n".join(scenes), seconds_per_prompt=30)
    inputs_of(graph, "TiARA_QueueSampler").update(steps=16, cfg=1, solver="dpmpp_2m")
    decode, save = inputs_of(graph, "VAEDecode"), inputs_of(graph, "SaveVideo")
    graph["decode"] = {"class_type": "TiARA_DecodeLong", "inputs": decode | {"fps": 16}}
    save["video"] = ["decode", 0]
    whole = pixels(server.video(server.run(graph)))
    assert len(whole) == 4801

    broken, rng = Server(tmp_path, *ON_CPU), random.Random(0)
    for _ in range(2):
        saves = {path.stat().st_mtime_ns for path in tmp_path.glob("output/*/*.safetensors")}
        with broken:
            job = broken.queue(graph)
            while not {path.stat().st_mtime_ns for path in tmp_path.glob("output/*/*.unfinished.safetensors")} - saves:
                assert not broken.request(f"/history/{job}"), "the run ended before it was saved"
                time.sleep(0.05)
            time.sleep(rng.uniform(0, 1))
    with broken:
        resumed = pixels(broken.video(broken.run(graph)))
    assert "Resuming a saved run" in broken.log.read_text()
    assert torch.equal(resumed, whole)
