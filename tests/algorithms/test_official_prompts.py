"""Real prompts are paragraphs, and none of them may lose or move a word."""

import re

import pytest
from comfyui_tiara.tiara.prompts.script import parse
from official import NAMES, prompts_of

PROMPTS = {text: name for name in reversed(NAMES) for text in prompts_of(name)}
TIMED = [text for text in PROMPTS if re.search(r"^\[0s-", text, re.M)]


def tidy(text):
    """White space at the ends and in runs is all that may change, and quotes around the whole."""
    text = re.sub(r" ?\n ?", "\n", re.sub(r"[ \xa0]+", " ", text.strip()))
    return text[1:-1] if re.fullmatch(r'"[^"]*"', text) else text


def test_the_package_has_them():
    assert len(PROMPTS) > 70 and len(TIMED) == 2


@pytest.mark.parametrize("text", [text for text in PROMPTS if text not in TIMED], ids=PROMPTS.get)
def test_a_prompt_comes_through_unchanged(text):
    assert [prompt.text for prompt in parse(f"0s: {text}", 24).prompts] == [tidy(text)]
    three = parse(f"0s: {text}\n5s: {text}\n10s: {text}", 24)
    assert [prompt.text for prompt in three.prompts] == [tidy(text)] * 3
    assert parse(three.normal_form(), 24) == three

    alone = [prompt.text for prompt in parse(text, 24).prompts]
    if shots := re.findall(r"^(?:SHOT|CUT) \d: (.*)", text, re.M):
        assert len(alone) == len(shots) and all(map(str.__contains__, alone, shots))
    else:
        assert "\n\n".join(alone) == tidy(text)  # a plain second paragraph is a second scene


@pytest.mark.parametrize("text", TIMED, ids=PROMPTS.get)
def test_a_timeline_gives_each_scene_the_text_around_it(text):
    before, *scenes = re.split(r"\n\[[\d.s-]+\] ", text)
    scenes[-1], _, after = scenes[-1].partition("\n\n")
    before, script = before.removesuffix("\n\nTimeline:"), parse(text, 24)
    assert [prompt.text for prompt in script.prompts] == [f"{before}\n{scene}\n\n{after}" for scene in scenes]
    assert [hold.start for hold in script.holds][2:] == [60, 96]
    assert any("goes to the model as text" in notice for notice in script.notices)  # the Audio line names a time
