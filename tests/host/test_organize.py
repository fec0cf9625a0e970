"""Prompt Organize with a real, very small language model, which is downloaded on first use."""

import gc
import json

import pytest
from comfyui_tiara.nodes import prompts
from comfyui_tiara.tiara import pretrained
from comfyui_tiara.tiara.prompts.script import parse
from transformers import PreTrainedModel

SCRIPT = "0-2.5s: At dusk, a heron stands in a pond\n5s: a fox $ runs $ $ $\n200f: two dogs are playing on a beach"


def test_a_real_model_never_changes_words_or_times_and_is_freed():
    out = prompts.PromptOrganize.execute(SCRIPT, "HuggingFaceTB/SmolLM2-135M-Instruct")
    found, expected = parse(out.args[0], 16), parse(SCRIPT, 16)
    assert found.holds == expected.holds
    assert [prompt.text for prompt in found.prompts] == [prompt.text for prompt in expected.prompts]
    assert "rejected" in out.ui.value  # this model is too small to be faithful
    assert not any(issubclass(type(thing), PreTrainedModel) for thing in gc.get_objects())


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
