"""An edit costs only what it changed, and a saved window is never the wrong one."""

import os

import comfy.sd
import folder_paths
import pytest
import torch
from comfy_extras.nodes_model_advanced import ModelSamplingSD3
from comfyui_tiara.nodes import takes as nodes
from comfyui_tiara.tiara.host.sampler import place, takes
from drive import stock, tiara, tracks
from films import film, loaded
from kinds import KINDS
from tiny import randomise

every = pytest.mark.parametrize("name", ["wan", "wan22_i2v", "ltx2", "minimax"])
ANIMALS = ["fox", "owl", "grey owl", "old fox", "snowy owl", "still fox", "garden owl", "night fox"]


def script(changes=None, count=8):
    lines = [f"{5 * index}s: a {ANIMALS[index % 8]} runs" for index in range(count)]
    return "\n".join(line + (changes or {}).get(index, "") for index, line in enumerate(lines))


@every
def test_a_change_to_the_last_of_eight_scenes_costs_only_the_windows_that_read_it(name, caplog):
    """That is its 5 seconds and its transition, and a probe."""
    first, edited = film(name, script(), steps=4), film(name, script({7: " at dawn"}), steps=4)
    windows = len(first.calls) // 4
    assert len(edited.calls) in [4 * (int(windows * 6 / 40) + more) + 1 for more in (1, 2)]
    assert edited.equals(film(name, script({7: " at dawn"}), saves=False, steps=4)) and not edited.equals(first)
    assert "Reused" in caplog.text and "s-40." in caplog.text
    again = film(name, script(), steps=4)
    assert again.equals(first) and len(again.calls) == 1 and "sampled nothing" in caplog.text


@every
def test_twenty_more_seconds_cost_little_more_than_their_own_windows(name):
    short, longer, fresh = film(name, script(count=4)), film(name, script()), film(name, script(), saves=False)
    assert longer.equals(fresh) and len(longer.calls) <= len(fresh.calls) - len(short.calls) + 2 * 2 + 1


@every
@pytest.mark.parametrize("scene", [0, 2])
def test_a_change_inside_one_shot_leaves_the_others_unsampled(name, scene, caplog):
    cuts = {2: " --cut", 3: " --cut --picture 1"}
    first = film(name, script(cuts, 5))
    changed = script(cuts | {scene: " very still" + cuts.get(scene, "")}, 5)
    edited = film(name, changed)
    assert edited.equals(film(name, changed, saves=False)) and len(edited.calls) < len(first.calls) * 0.6
    same = [torch.equal(a, b) for a, b in zip(first.tracks[0].unbind(2), edited.tracks[0].unbind(2), strict=True)]
    for share, shot in ((0.2, 0), (0.5, 2), (0.7, 3), (0.95, 3)):
        assert same[int(share * len(same))] == (shot != scene)


def test_a_later_shot_is_reused_when_it_moves():
    first, moved = (film("wan", f"0s: a fox\n{start}s: an owl --cut") for start in (4, 6))
    assert torch.equal(first.tracks[0][:, :, -19:], moved.tracks[0][:, :, -19:]) and len(moved.calls) <= 5


def with_lora(model, strength, seed=0):
    generator, key = torch.Generator().manual_seed(seed), "diffusion_model.blocks.0.self_attn.q"
    width = model.model.diffusion_model.dim
    weights = {
        f"{key}.lora_up.weight": torch.randn(width, 2, generator=generator),
        f"{key}.lora_down.weight": torch.ones(2, width),
    }
    return comfy.sd.load_lora_for_models(model, None, weights, strength, 0)[0]


def test_no_other_model_gets_the_saved_video():
    """The graph is the same each time, as when a list node or a wire hides the change."""
    model, other, text = loaded("wan")[0], KINDS["wan"].case.build(), script(count=2)
    randomise(other.model, seed=5)
    models = [
        model, other, with_lora(model, 1.0), with_lora(model, 1.0001), with_lora(model, 1.0, seed=1), tiara(model),
        tiara(model, alpha=3.0, start_percent=0.6), tiara(model, alpha=2.0, start_percent=0.6),
        ModelSamplingSD3().patch(model, 2.0)[0], KINDS["wan"].case.build(torch.bfloat16),
    ]  # fmt: skip
    count = len(film("wan", text, saves=False).calls)
    for each in models:
        assert len(film("wan", text, model=each).calls) == count
    for each in models:  # and none has pushed another out
        assert len(film("wan", text, model=each).calls) == 1


def test_what_no_key_can_see_is_found_by_a_probe(caplog):
    model, text = KINDS["wan"].case.build(), script({1: " --cut"}, 2)
    first = film("wan", text, model=model)
    model.model.diffusion_model.blocks[0].ffn[0].weight.mul_(1.5)
    second = film("wan", text, model=model)
    assert second.equals(film("wan", text, model=model, saves=False)) and not second.equals(first)
    assert "no longer answers" in caplog.text and len(film("wan", text, model=model).calls) == 1


def test_nan_stops_the_run_and_is_not_saved():
    model, text = KINDS["wan"].case.build(), script(count=2)
    weight = model.model.diffusion_model.head.head.weight
    good = weight.clone()
    weight[0] = torch.nan
    with pytest.raises(ValueError, match="NaN.*Likely causes"):
        film("wan", text, model=model)
    assert not list(place.folder().path.rglob("*.safetensors"))
    weight.copy_(good)
    assert film("wan", text, model=model).tracks[0].isfinite().all()


def test_a_damaged_window_is_sampled_again(caplog):
    first = film("wan", script(count=2))
    path = max((place.folder().path / "windows").iterdir(), key=os.path.getmtime)
    path.write_bytes(path.read_bytes()[:-64] + bytes(64))
    again = film("wan", script(count=2))
    assert again.equals(first) and len(again.calls) == 1 + 2 and "damaged" in caplog.text


@every
def test_a_take_is_named_for_a_person_and_records_its_seed_and_script(name):
    text = "0s: a fox <b>/../runs\n4s: an owl --cut"
    made = film(name, text, seed=77)
    film(name, text, seed=77)
    (take,) = takes.names()
    assert " seed 77 a fox runs " in take and take.endswith(".finished.safetensors")
    latent, seed, typed = stock(nodes.LoadTake, loaded(name)[0], take)
    assert (seed, typed) == (77, text) and all(map(torch.equal, tracks(latent), made.tracks))
    assert latent.keys() == made.latent.keys() - {"noise_mask", "type"}
    with pytest.raises(ValueError, match="another kind of model"):
        stock(nodes.LoadTake, loaded("wan_5b")[0], take)


def test_a_lora_acts_on_its_scene_and_its_file_counts(tmp_path, monkeypatch):
    from safetensors.torch import save_file

    def write(name, seed, key="diffusion_model.blocks.0.self_attn.q"):
        width = loaded("wan22_i2v")[0].model.diffusion_model.dim
        up = torch.randn(width, 2, generator=torch.Generator().manual_seed(seed))
        save_file(
            {f"{key}.lora_up.weight": up, f"{key}.lora_down.weight": torch.ones(2, width)}, tmp_path / "loras" / name
        )
        return comfy.sd.load_lora_for_models(
            loaded("wan22_i2v")[0], None, comfy.utils.load_torch_file(str(tmp_path / "loras" / name)), 0.8, 0
        )[0]

    (tmp_path / "loras" / "styles").mkdir(parents=True)
    monkeypatch.setitem(folder_paths.folder_names_and_paths, "loras", ([str(tmp_path / "loras")], {".safetensors"}))
    monkeypatch.setattr(folder_paths, "filename_list_cache", {})
    patched, _ = write("styles/Ink.safetensors", 0), write("other.safetensors", 0, "diffusion_model.nothing")
    text = "0s: a fox\n4s: an owl{}\n8s: a fox --cut"
    plain, own = (film("wan22_i2v", text.format(tag)).tracks[0] for tag in ("", " <lora:ink:0.8>"))
    assert torch.equal(own[:, :, :17], plain[:, :, :17]) and torch.equal(own[:, :, 33:], plain[:, :, 33:])
    assert (own - plain)[:, :, 17:33].abs().amax((0, 1, 3, 4)).min() > 1e-3
    assert film("wan22_i2v", "a fox <lora:styles/ink:0.8>").equals(film("wan22_i2v", "a fox", model=patched))
    write("styles/Ink.safetensors", 1)
    assert not torch.equal(film("wan22_i2v", text.format(" <lora:ink:0.8>")).tracks[0], own)
    for tag, fix in (("../ink", "Line 2 .*no LoRA called"), ("other", "fits no layer")):
        with pytest.raises(ValueError, match=fix):
            film("wan22_i2v", text.format(f" <lora:{tag}>"))
