import os
import shutil
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace

import comfy.model_management
import folder_paths
import pytest
import torch
from comfy_execution.graph import DynamicPrompt
from comfyui_tiara.nodes import samplers
from drive import blend, sample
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


def run(
    graph=GRAPH,
    fail_at=None,
    error=comfy.model_management.InterruptProcessingException,
    kind=samplers.QueueSampler,
    **settings,
):
    """The video, and how many model calls it took."""
    calls, model = [], CASE.model.clone()

    def count(apply, call):
        calls.append(1)
        if len(calls) == fail_at:
            raise error()
        return apply(call["input"], call["timestep"], **call["c"])

    model.set_model_unet_function_wrapper(count)
    kind = type("InGraph", (kind,), {"hidden": SimpleNamespace(dynprompt=DynamicPrompt(graph), unique_id="3")})
    settings = {"positive": story(), "latent": CASE.latent(16), "cfg": 1.0, "solver": "dpmpp_2m", "eta": 0.3} | settings
    return sample(model, kind=kind, **settings), len(calls)


@pytest.mark.parametrize("error", [comfy.model_management.InterruptProcessingException, torch.OutOfMemoryError])
@pytest.mark.parametrize(
    "plan", [{}, {"preset": "miga", "steps": 8}, {"kind": samplers.HistorySampler}], ids=["default", "miga", "history"]
)
def test_a_broken_run_resumes_to_the_same_video(error, plan):
    whole, calls = run(**plan)
    with pytest.raises(error):
        run(fail_at=calls * 2 // 3, error=error, **plan)
    resumed, rest = run(**plan)
    assert torch.equal(resumed, whole) and rest <= calls / 2
    again, none = run(**plan)  # as after a failed decode
    assert torch.equal(again, whole) and none == 0


@pytest.mark.parametrize("preset", ["default", "fifo"])
def test_a_run_saved_by_the_first_release_ends_as_it_would_have(preset, caplog):
    saved = Path(__file__).parents[1] / "data" / "saved_by_0.1.0"
    shutil.copytree(saved, folder_paths.get_output_directory())
    video, _ = run(preset=preset, cfg=2.0, latent=CASE.latent(10) * 0)
    assert "Resuming" in caplog.text
    assert torch.allclose(video, load_file(saved / "videos.safetensors")[preset].float(), atol=0.02)


def edited(node, **inputs):
    graph = deepcopy(GRAPH)
    graph[node]["inputs"].update(inputs)
    return graph


def test_nothing_that_changes_the_video_resumes(tmp_path, monkeypatch, caplog):
    weights = tmp_path / "wan.safetensors"
    weights.write_bytes(b"1")
    monkeypatch.setitem(folder_paths.folder_names_and_paths, "diffusion_models", ([str(tmp_path)], set()))
    with pytest.raises(comfy.model_management.InterruptProcessingException):
        run(fail_at=6)
    changes = [
        {"seed": 1}, {"steps": 5}, {"cfg": 1.5}, {"window": 25}, {"preset": "fifo"}, {"eta": 0.0}, {"solver": "euler"},
        {"scheduler": "beta"}, {"context": 12}, {"positive": story(second=3)}, {"positive": story(start=36)},
        {"negative": CASE.prompt(5)}, {"latent": CASE.latent(17)}, {"start_latent": {"samples": CASE.latent(1)}},
        {"graph": edited("2", alpha=3.0)}, {"graph": edited("1", unet_name="other.safetensors")}, {"resume": False},
        {"cfg": 2.0, "history_scale": 1.5},
    ]  # fmt: skip
    for change in changes:
        run(**change)
        assert "Resuming" not in caplog.text, change
    stamp = weights.stat().st_mtime_ns
    os.utime(weights, ns=(1, 1))
    run()
    assert "Resuming" not in caplog.text
    os.utime(weights, ns=(stamp, stamp))
    run(graph=edited("4", filename_prefix="b"))
    assert "Resuming" in caplog.text
