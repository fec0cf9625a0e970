"""Prompt Organize with a real, very small language model, which is downloaded on first use."""

import gc
import json

import comfy.model_management
import pytest
import torch
from comfyui_tiara.nodes import prompts
from comfyui_tiara.tiara import pretrained
from comfyui_tiara.tiara.host.media import language
from comfyui_tiara.tiara.prompts.script import parse
from transformers import GenerationMixin, GPT2Config, GPT2Model, PreTrainedModel

SCRIPT = "0-2.5s: At dusk, a heron stands in a pond\n5s: a fox $ runs $ $ $\n200f: two dogs are playing on a beach"


def test_a_real_models_answer_is_used_if_it_is_faithful_and_the_model_is_freed(monkeypatch):
    """This model is small enough to give both kinds of answer."""
    texts = ["a wren trills on a fence", "At dusk, a heron stands in a pond", "two dogs are playing on a beach"]
    script, loaded = "\n".join(f"{4 * index}s: {text}" for index, text in enumerate([*texts, "a fox $ runs"])), []
    original = GenerationMixin.generate

    def generate(model, **inputs):
        loaded.append((model.dtype, [each.model[0] is model for each in comfy.model_management.loaded_models()]))
        return original(model, **inputs)

    monkeypatch.setattr(GenerationMixin, "generate", generate)
    out = prompts.PromptOrganize.execute(script, "HuggingFaceTB/SmolLM2-135M-Instruct")
    found, by_rules = parse(out.args[0], 16), parse(script, 16)
    assert found.holds == by_rules.holds
    assert [prompt.text for prompt in found.prompts] == [prompt.text for prompt in by_rules.prompts]
    rejected = {text for text in texts if f"({4 * texts.index(text)}s: {text})" in out.ui.value}
    split_otherwise = {own.text for own, other in zip(found.prompts, by_rules.prompts, strict=True) if own != other}
    assert rejected and split_otherwise and split_otherwise <= set(texts) - rejected
    assert loaded == [(torch.bfloat16, [True])] * 3  # as it is stored, and known to the host
    assert not comfy.model_management.current_loaded_models
    assert not any(issubclass(type(thing), PreTrainedModel) for thing in gc.get_objects())


@pytest.mark.parametrize("card, fits", [(2**31, True), (2**30, False)])
def test_a_model_runs_on_the_card_if_it_fits(card, fits, monkeypatch, caplog):
    device = torch.device("cpu", 1)
    monkeypatch.setattr(comfy.model_management, "text_encoder_device", lambda: device)
    monkeypatch.setattr(comfy.model_management, "get_total_memory", lambda _: card)
    assert (language._loaded(torch.nn.Linear(2, 2)).load_device == device) == fits != ("on the CPU" in caplog.text)


def test_weights_that_are_not_safetensors_are_not_opened(tmp_path):
    config = GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=8)
    config.save_pretrained(tmp_path)
    torch.save(GPT2Model(config).state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(OSError, match="safetensors"):
        pretrained.model("AutoModel", str(tmp_path))


def test_without_a_model_it_gives_the_instruction():
    script, instruction = prompts.PromptOrganize.execute(SCRIPT, "").args
    assert parse(script, 16) == parse(SCRIPT, 16)
    assert instruction.endswith("3. two dogs are playing on a beach")


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(ValueError, match="could not be loaded.*instruction-tuned"):
        prompts.PromptOrganize.execute(SCRIPT, str(tmp_path))


def test_shared_text_and_line_numbers_come_through():
    script = "Ink wash.\n@fox = a red fox\n\n0s: At dawn, @fox runs --neg blur\n# a note\n80f: an owl\n5s: a cat\n\nAudio: wind"
    organized = prompts.PromptOrganize.execute(script, "").args[0]
    assert parse(organized, 24) == parse(script, 24)
    with pytest.raises(ValueError, match="Line 7 .*same frame as line 6"):
        parse(organized, 16)
    with pytest.raises(ValueError, match=r"Line 3 \(9-5s: an owl\)"):
        prompts.PromptOrganize.execute("0s: a fox\n\n9-5s: an owl", "")


def test_code_that_comes_with_a_model_is_not_run(tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    config = {
        "model_type": "own",
        "trust_remote_code": True,
        "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="custom code"):
        pretrained.model("AutoModel", str(tmp_path))
    monkeypatch.setattr("transformers.__version__", "4.57.1")
    with pytest.raises(RuntimeError, match="transformers>=5.5"):
        prompts.PromptOrganize.execute(SCRIPT, str(tmp_path))
    assert not (tmp_path / "ran").exists() and prompts.PromptOrganize.execute(SCRIPT, "").args[0]
