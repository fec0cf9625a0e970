from dataclasses import replace
from functools import partial

import pytest
from comfyui_tiara.tiara.prompts.cast import characters
from comfyui_tiara.tiara.prompts.script import parse
from comfyui_tiara.tiara.prompts.timeline import joined, limits, moved, reseed, retime
from hypothesis import given, settings
from hypothesis import strategies as st

SCRIPTS = [
    "# a story\r\n0s-2s: a fox $ runs\r\n\r\n6s-8s: an owl sits <lora:x:1>\r\n12s: a $5 note",
    "0-2s: a fox --seed 4\n2-5s: an owl --neg blur\n5s: a cat --cut",
    "a fox walks\nan owl sits\n80s synthwave",
    "a fox walks | it sits | a {red|blue} car",
    '{"0": "a fox", "48": "an owl", "96": "a sign reading \\"OPEN\\""}',
    '"0" :"a fox",\n"48": "an owl",\n"96": "a cat"',
    "\ufeff1. [0-2s]\na fox\nin snow\n2. [4s-6s: an owl]\n3. a cat (8s-9s)",
    "10s：狐狸，奔跑\n0s: a fox\nScene 2: 5s: an owl",
    "Here it is:\n```\n0:00 a fox\n0:05 an owl\n0:09 a cat\n```",
    "Ink.\n@a = a fox\n**Noon (0-2s):** @a --neg red\n### Dusk (4-6s)\nan owl\n[8s] a cat\n\nAudio: wind",
    "a fox sits [1s: yawns] [3s: jumps]\nNegative prompt: blur",
    "0f-9f: a | b $ $ $ $\n20f-20f: c $ $ $ $\n21f-30f: d $ $ $ $",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.sampled_from(SCRIPTS),
    st.sampled_from([16, 23.976, 60]),
    st.lists(
        st.tuples(st.integers(0, 2), st.sampled_from(["start", "end"]), st.integers(-5, 900), st.booleans()),
        min_size=1,
        max_size=3,
    ),
)
def test_a_drag_moves_one_edge_and_nothing_else(text, fps, moves):
    read = partial(parse, fps=fps, style="ink")
    for move in moves:
        before = read(text)
        text = retime(before, read, *move)
        after, (index, edge, frame, alone) = read(text), move
        assert after.prompts == before.prompts and after.holds == moved(before.holds, *move)
        first, last = limits(before.holds, index, edge, alone)
        assert getattr(after.holds[index], edge) == max(first, min(frame, last))
        assert alone or not joined(before.holds, index, edge) or joined(after.holds, index, edge)


@pytest.mark.parametrize(
    "text, move, expected",
    [
        ("# x\r\n0-2s:  a  fox\r\n6s-8s: an owl\r\n", (1, "start", 72), "# x\r\n0-2s:  a  fox\r\n4.5s-8s: an owl\r\n"),
        ("0s: a fox\n5s: an owl", (0, "end", 32), "0s-2s: a fox\n5s: an owl"),
        ("0s: a fox\n5s: an owl", (1, "start", 96), "0s-4s: a fox\n6s-10s: an owl"),
        ("- a fox\n- an owl", (0, "end", 500), "- 0s-5s: a fox\n- 5s-10s: an owl"),
        ("0f-9f: a fox\n20f-30f: an owl", (1, "start", 0), "0f-9f: a fox\n9f-30f: an owl"),
        ("# x\na fox | an owl", (1, "end", 161), "# x\n0s-4s: a fox\n5s-10.06s: an owl"),
        ("**Noon (0-2s):** a fox\n\nAudio: wind", (0, "end", 48), "**Noon (0s-3s):** a fox\n\nAudio: wind"),
        ("0-4s: a fox\n4-8s: an owl", (1, "start", 48), "0s-3s: a fox\n3s-8s: an owl"),
        ("0-4s: a fox\n4-8s: an owl", (0, "end", 80), "0s-5s: a fox\n5s-8s: an owl"),
        ("0-4s: a fox\n4-8s: an owl", (0, "end", 48, True), "0s-3s: a fox\n4-8s: an owl"),
        ("0s: a fox\n4s-8s: an owl --cut", (1, "start", 48), "0s-3s: a fox\n3s-8s: an owl --cut"),
        ("a fox | an owl", (0, "start", -3), "a fox | an owl"),
    ],
)
def test_the_rest_of_the_text_is_kept(text, move, expected):
    assert retime(parse(text, 16), partial(parse, fps=16), *move) == expected


@pytest.mark.parametrize("text", SCRIPTS)
@pytest.mark.parametrize("index", range(3))
def test_a_reroll_changes_one_seed_and_only_adds_to_the_text(text, index):
    read = partial(parse, fps=16, style="ink")
    before = read(text)
    once = reseed(before, read, index, 77)
    twice = reseed(read(once), read, index, 88)
    prompts = list(before.prompts)
    prompts[index] = replace(prompts[index], directions=replace(prompts[index].directions, seed=88))
    assert read(twice) == replace(before, prompts=tuple(prompts))
    assert twice == once.replace("--seed 77", "--seed 88")
    if not (index == 0 and "[1s: yawns]" in text):  # that scene has no text of its own to follow
        assert text in (once.replace(" --seed 77", ""), once.replace("--seed 77", "--seed 4"))


def test_characters_are_found_in_their_scenes():
    text = "@Fox = a fox\n@cub = a fox cub $ runs\n@狐 = 狐狸\n0s: @cub\n2s: @fox meets @狐\n4s: an owl"
    assert characters(parse(text, 16)) == [["cub"], ["fox", "狐"], []]
