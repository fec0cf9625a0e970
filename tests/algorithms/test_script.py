import re

import pytest
from comfyui_tiara.benchmarks.split import labelled, right
from comfyui_tiara.tiara.prompts import organize
from comfyui_tiara.tiara.prompts.align import Component, align, pairs
from comfyui_tiara.tiara.prompts.lines import ScriptError
from comfyui_tiara.tiara.prompts.prompt import Directions, Prompt
from comfyui_tiara.tiara.prompts.reader import read
from comfyui_tiara.tiara.prompts.schedule import EASINGS, METHODS, Mix, Schedule
from comfyui_tiara.tiara.prompts.script import component_names, parse, read_ranges
from comfyui_tiara.tiara.prompts.split import COMPONENTS, split_sentence
from hypothesis import given, settings
from hypothesis import strategies as st

seeded = settings(max_examples=500, derandomize=True, database=None, deadline=None)


def starts(text, **options):
    script = parse(text, 16, **options)
    return [(hold.start, prompt.text) for hold, prompt in zip(script.holds, script.prompts, strict=True)]


def components(parts, names=COMPONENTS):
    return tuple(map(Prompt.of(parts).component, names))


# fmt: off
SPELLINGS = [
    # Other packs
    '"0" :"a fox",\n"80": "an owl",', '"0": "a fox"\n"80": "an owl"', '{\n  "0": "a fox",\n  "80": "an owl"\n}',
    '{"0": "a fox", "80": "an owl"}', '{"0":"a fox","80":"an owl",}', "“0”: “a fox”,\n“80”: “an owl”", '0 = "a fox"\n80 = "an owl"',
    "{'0': 'a fox', '80': 'an owl'}", '0: "a fox", \n80: "an owl"', '{ "0": "a fox",\n"80": "an owl" }', '{"0s": "a fox", "5s": "an owl"}',
    # Units
    "0s: a fox\n5s: an owl", "0.0 s: a fox\n5.0 s: an owl", "0 sec: a fox\n5 SEC: an owl", "0:00: a fox\n0:05: an owl",
    "0f: a fox\n80F: an owl", "Frame 0: a fox\nframe 80: an owl", "0: a fox\n5,0s: an owl", "0ms = a fox\n5000ms = an owl",
    "0m0s: a fox\n0m 5s: an owl", "At 0 seconds: a fox\nAt 5 seconds: an owl", "t=0s: a fox\nt=5s: an owl", "0s:a fox\n5s:an owl",
    # Ranges
    "[0-5s]\na fox\n[5-10s]\nan owl", "[0s-2.5s: a fox]\n[5s-7s: an owl]", "[0s-2.5s: a fox] [5s-7s: an owl]", "0–4s: a fox\n5—9 s: an owl",
    "0 to 4 seconds: a fox\n5 to 9 seconds: an owl", "(0s - 4s) a fox\n(5s - 9s) an owl", "0-4s a fox\n5-9s an owl", "[0-5s]\n\na\nfox\n\n[5-10s]\n\nan owl",
    # Chapters, subtitles and lyrics
    "0:00 a fox\n0:05 an owl", "00:00:00 - a fox\n00:00:05 - an owl", "[00:00.00]a fox\n[00:05.00]an owl",
    "1\n00:00:00,000 --> 00:00:04,000\na fox\n\n2\n00:00:05,000 --> 00:00:09,000\nan\nowl\n",
    "WEBVTT\n\n00:00.000 --> 00:04.000\na fox\n\n00:05.000 --> 00:09.000 align:start line:0%\nan owl",
    # Chat assistants
    "Sure! Here it is:\n```text\n0s: a fox\n5s: an owl\n```\nEnjoy.", "1. 0s: a fox\n2. 5s: an owl", "- **0s–4s:** a fox\n- **5s–9s**: an owl",
    "Scene 1 (0-4s): a fox\nScene 2 (5-9s): an owl", "### Shot 1: 0:00–0:04\na fox\n\n---\n### Shot 2: 0:05–0:09\nan owl",
    "| Time | Prompt |\n|---|---|\n| 0-4s | a fox |\n| 5-9s | an owl |", "Here is your script:\n\n0s: a fox\n5s: an owl",
    "<think>\n3s: hmm\n</think>\n0s: a fox\n5s: an owl", "**Scene 1 (0–4 s):** a fox\n**Scene 2 (5–9 s):** an owl",
    "Scene 1: a fox (0-4s)\n**Scene 2: an owl [0:05–0:09]**",
    # Untimed
    "a fox | an owl |", "a fox\nan owl", "a fox｜an owl", "1) a fox\n2) an owl", "* a fox\n\n* an owl", '["a fox", "an owl"]', '[\n"a fox",\n"an owl"\n]',
    "Scene 1: a fox\nScene 2: an owl",
    # Keyboards and files
    "０ｓ：a fox\n５ｓ：an owl", "0秒：a fox\n第5秒：an owl", "\ufeff0s:\ta fox\r\n\r\n# 3s: a cat\r\n5\u00a0s:\u00a0an\u00a0owl\r\n", "0s: a fox\r5s: an owl",
    "5s: an owl\n0s: a fox", "0s: a fox, 5s: an owl", "0s: a fox | 5s: an owl", "0s\ta fox\n5s\tan owl", "0s → a fox\n5s → an owl",
    # Titles
    "1. **Opening (0–2s):** a fox\n2. **The turn (5–7s):** an owl", "Beat 1 (0-4s): a fox\nBeat 2 (5-9s): an owl",
    "**Scene 1: Noon (0–4s)** – a fox\n**Scene 2: Dusk (5–9s)** – an owl", "镜头1（0-2秒）：a fox\n镜头2（5-7秒）：an owl",
    "### Scene 1: Noon (0:00–0:04)\na fox\n\n### Scene 2: Dusk (0:05–0:08)\n\nan owl", "## Noon (0s)\na fox\n## Dusk (5s)\nan owl",
    "**Noon (0-4s)**\na fox\n\n**Dusk (5-9s)**\nan owl", "### 0-4s: Noon\n- a fox\n### 5-9s: Dusk\n- an owl", "Wide [0-4s]: a fox\nClose [5-9s]: an owl",
    "## My film\n### Scene 1: Noon\na fox\n### Scene 2: Dusk\nan owl",
    # Times inside a line
    "[Shot 1] a fox\n[Shot 2] At 00:05.000, an owl", "[Shot 1] a fox [Shot 2] At 00:05.000, an owl", "[Shot 1] [0-4s] a fox [Shot 2] [5-9s] an owl",
    "(at 0 seconds: a fox) (at 5 seconds: an owl).", "(at 0 seconds: a fox)\n(at 5 seconds: an owl)", "00:00:00:00 a fox\n00:00:04:16 an owl",
    "[0-3s] a fox [5-6s] an owl", "0-3s: a fox 5-6s: an owl", "0s: a fox at 5s: an owl", '{0: "a fox", 80: "an owl"}', "(0-3s) a fox (5-6s) an owl",
    "At 0:00, a fox\nAt 5 seconds, an owl", "0s: a fox\n4s16f: an owl", "Opening, 0-4s: a fox\nThen at 5s: an owl",
    "第0秒-第3秒：a fox\n第5秒-第6秒：an owl", "0-3秒，a fox；5-6秒，an owl", "**Title: Night**\n\n0s: a fox\n5s: an owl",
    # Slips and other languages
    "0s: a fox\n5s; an owl", "0 sek: a fox\n5 sek: an owl", '"0" "a fox"\n"80" "an owl"', "0s-4s: a fox\n5s-end: an owl",
    # Tables, subtitles and remarks
    "| Scene | Time (s) | Prompt |\n|--|--|--|\n| 1 | 0-4 | a fox |\n| 2 | 5-9 | an owl |", "| 0s | a fox |\n| 5s | an owl |",
    "Start | End | Prompt | Duration\n--- | --- | --- | ---\n0s | 4s | a fox | 4s\n**5s** | 9s | an owl | 4s",
    "1\n00:00:00,000 --> 00:00:04,000\n<i>a fox</i>\n\n2\n00:00:05,000 --> 00:00:09,000\n- an owl",
    "WEBVTT\nKind: captions\nLanguage: en\n\nNOTE 2s: no\n\nopening\n00:00.000 --> 00:04.000\n<v Ann>a fox\n\n00:05.000 --> 00:09.000\nan owl",
    "Sure! I made you two scenes.\n\n0s: a fox\n5s: an owl\n\nLet me know if you want more!\nI can add sound.", "Timeline:\n0s: a fox\n5s: an owl",
    "a\nfox\n\nan\nowl", "a fox\nan owl\n\nLet me know if that helps.",
]
# fmt: on


@pytest.mark.parametrize("text", SPELLINGS)
def test_spellings_agree(text):
    assert [(start, prompt.replace("\n", " ")) for start, prompt in starts(text)] == [(0, "a fox"), (80, "an owl")]


@pytest.mark.parametrize(
    "text",
    ["a {red|blue} car", "a (snowy, dark:1.4) garden", r"\(film\)", 'a sign reading "OPEN | 5s: now"', "1920s street", "a $5 note",
     "16:9", "80s synthwave", "2-3 people", "3 cats", "(masterpiece:1.2)", "狐狸，奔跑，雪地", "un café très chaud 🦊", "4K", "35mm", "5:30 pm", "a 5$ note",
     "a dog on the left chases a cat on the right", "At night, a fox runs, 4K.", "At 6:30, the sun rises", "a runner, 100m: final stretch",
     "a sprint (100m): final", "1990s, grainy", "a diner (50s-60s): neon", "she waits for 3s: then she runs", "mail to ann@example.org"],
)  # fmt: skip
def test_text_stays_whole(text):
    assert starts(text) == [(0, text)]
    assert starts(f"[0-5s]\n{text}") == starts(f"0s: {text}") == [(0, text)]


def test_components_and_full_width_separators():
    for text, whole, expected in [
        ("0s：狐狸＄奔跑，跳＄雪地", "狐狸奔跑，跳雪地", ("狐狸", "奔跑，跳", "雪地", "", "")),
        (r"a \$ sign $ $ in a $5 shop", "a $ sign in a $5 shop", ("a $ sign", "", "in a $5 shop", "", "")),
        ("$time: At dawn, $subject: a fox $ runs", "At dawn, a fox runs", ("a fox", "runs", "", "At dawn", "")),
    ]:
        (prompt,) = parse(text, 16).prompts
        assert (prompt.text, components(prompt.parts)) == (whole, expected)


def test_normal_form():
    script = parse(
        "0s-4s:  a red ball $ moves left $ on grass $ at noon\n6s-10s: At night, a red ball moves up on grass", 16
    )
    assert (
        script.normal_form()
        == "0f-64f: a red ball $ moves left $ on grass $ at noon $\n96f-160f: $time: At night, $subject: a red ball $action: moves up $place: on grass"
    )
    assert script.frames == 161
    assert parse("a | b | c | d | e | f", 16).frames == 481


@pytest.mark.parametrize(
    "text, kept, word",
    [
        ("a fox <hypernet:ink:0.8>", "a fox", "hypernetworks"),
        ("a fox --ar 16:9", "a fox --ar 16:9", "The flags are"),
        ("0s: a runner, 100m: final stretch", "a runner, 100m: final stretch", "100m goes to the model"),
        ("a fox jumps at 2.5s", "a fox jumps at 2.5s", "2.5s goes to the model"),
        ("狐狸在3秒后跳起", "狐狸在3秒后跳起", "3秒 goes to the model"),
        ("## From 0:05 on\na fox", "a fox", "is a heading"),
        ("at first (0-2s): a fox", "a fox", "title"),
        ("@mara waves", "@mara waves", "not defined"),
    ],
)
def test_what_is_not_read_is_reported(text, kept, word):
    assert starts(text) == [(0, kept)]
    (notice,) = parse(text, 16).notices
    assert word in notice and "Line 1" in notice


@pytest.mark.parametrize(
    "text", ["a 1950s diner, 80s beats", "a woman in her mid-30s", "16:9, at 5:30 pm, 35mm, 24fps"]
)
def test_decades_ages_and_ratios_are_no_times(text):
    assert not parse(text, 16).notices


@pytest.mark.parametrize(
    "text, expected",
    [
        ("Ink wash.\n\nTimeline:\n[0s-1s] a fox\n[1s-2s] an owl\n\nNo text.\n\nAudio: wind",
         [(0, "Ink wash.\na fox\n\nNo text.\n\nAudio: wind"), (16, "Ink wash.\nan owl\n\nNo text.\n\nAudio: wind")]),
        ("Ink.\nSHOT 1: a fox\nSHOT 2: an owl\nAudio: wind", [(0, "Ink.\na fox\nAudio: wind"), (80, "Ink.\nan owl\nAudio: wind")]),
        ("0s: a fox\nAudio: wind\n5s: an owl\nAudio: rain", [(0, "a fox\nAudio: wind"), (80, "an owl\nAudio: rain")]),
        ("0s: a fox\n\nIt runs.\n5s: an owl\n\nIt sits.", [(0, "a fox\n\nIt runs."), (80, "an owl\n\nIt sits.")]),
        ("Style: ink\na fox\nan owl", [(0, "Style: ink\na fox"), (80, "Style: ink\nan owl")]),
        ("[VISUAL]: a fox\n[SPEECH]: Hi.\n[VISUAL]: an owl", [(0, "[VISUAL]: a fox\n[SPEECH]: Hi."), (80, "[VISUAL]: an owl")]),
        ("a fox sits [1s: yawns] [3s: jumps]", [(0, "a fox sits"), (16, "a fox sits yawns"), (48, "a fox sits jumps")]),
        ("| Time | Scene | Camera |\n|-|--|-|\n| 0s | a fox | slow pan |\n| 5s | an owl | - |", [(0, "a fox, slow pan"), (80, "an owl")]),
        ("1\n00:00:00,000 --> 00:00:04,000\n- Who?\n- <i>Me.</i>", [(0, "Who?\nMe.")]),
        ("@mara = a woman in red\n@both = @Mara and a dog\n0s: @mara's hat\n5s: @both run", [(0, "a woman in red's hat"), (80, "a woman in red and a dog run")]),
        ("0s: @小美在跑\n@小美 = 红衣女孩", [(0, "红衣女孩在跑")]),
    ],
)  # fmt: skip
def test_shared_text_and_characters(text, expected):
    assert starts(text) == expected
    assert parse(parse(text, 16).normal_form(), 16) == parse(text, 16)


@pytest.mark.parametrize(
    "text, negatives",
    [
        ("0s: a fox --neg blur\n5s: an owl", ["blur", ""]),
        ('"0": "a fox", "80": "an owl --neg blur"', ["", "blur"]),
        ("0s: a fox\n5s: an owl\n--neg blur", ["", "blur"]),
        ("0s: a fox --neg red\n5s: an owl\nNegative prompt: blur,\ntext", ["blur, text, red", "blur, text"]),
        ("a fox\nan owl\n\n**Negative prompt:**\nblur", ["blur", "blur"]),
        ("Negative: blur\n0s: a fox\n5s: an owl", ["blur", "blur"]),
        ("0s: a fox\nNegative: red\n5s: an owl\nNegative: blue", ["red", "blue"]),
    ],
)
def test_negative_prompts(text, negatives):
    script = parse(text, 16)
    assert starts(text) == [(0, "a fox"), (80, "an owl")]
    assert [prompt.negative for prompt in script.prompts] == negatives
    assert parse(script.normal_form(), 16) == script


@pytest.mark.parametrize(
    "text, line, fix",
    [
        ("0s: a fox\n5s: an owl\n80f: a cat", 3, "Change one"),
        ("0-9s: a fox\n4-5s: an owl", 2, "End that range earlier"),
        ("0-6s: a fox\n4s: an owl\n5s: a cat", 3, "End that range earlier"),
        ("0s: a fox\n\n48: an owl", 3, "48s or 48f"),
        ("[0-5]\na fox", 1, "5s or 5f"),
        ("", 1, "Write a prompt"),
        ("# nothing\n```\n```", 1, "Write a prompt"),
        ("9-5s: a fox", 1, "Swap"),
        ("0s: a fox\n5s:", 2, "Write one"),
        ("0s: a fox\n5s an owl", 2, "Put a colon"),
        ("a fox\n5s: an owl", 1, 'Start it with "0s:"'),
        ("- 0s: a fox\n- an owl", 2, "Give it one"),
        ("0s: a fox | an owl", 1, "Give it one"),
        ("Scene 1 (0-4s): a fox\nScene 2: an owl", 2, "Give it one"),
        ("0s: a fox\n5 sekuntia: an owl", 2, "Write it as"),
        ("0s: a fox\n5s. an owl", 2, "Write it as"),
        ("0s: a fox\nfive seconds: an owl", 2, "Write it as"),
        ('"0": "a fox",\n"max_f/2": "an owl"', 2, "formulas"),
        ('"0": "a fox", "max_f/2": "an owl"', 1, "formulas"),
        ("0s: a fox\n10s: an owl [1s: blinks]", 2, "from the video's start"),
        ("| Duration | Prompt |\n|--|--|\n| 4s | a fox |", 3, "start times"),
        ("@mara = a fox\n0s: @marra runs", 2, "@marra is not defined"),
        ("@mara = a fox\n@mara = an owl\n@mara", 2, "Define it once"),
        ("@a0 = fox\n" + "".join(f"@a{i + 1} = {f'@a{i} ' * 200}\n" for i in range(9)), 4, "Shorten"),
        ("x" * 100_000 + "".join(f"\n{i}s: a fox" for i in range(99)), 51, "Shorten"),
        ("a $ b $ c $ d $ e $ f", 1, "Remove a"),
        ("a fox --seed", 1, "whole number"),
        ("a fox --seed 1.5", 1, "whole number"),
        ("a fox --picture 0", 1, "count from 1"),
        ("a fox --cut --cut", 1, "once"),
        ("a fox <lora:ink:high>", 1, "must be a number"),
        ("Ink. --cut\n0s: a fox", 1, "Move it to one scene"),
        ("$--neg", 1, "Write a prompt"),
        ("$ $", 1, "Write a prompt"),
        ('[{"time": 0, "prompt": "a fox"}]', 1, "Write each prompt"),
        ("999999999999s: a fox", 1, "unit"),
        ("a fox\n" * 1001, 1001, "in parts"),
        ("a" * 1_000_001, 1, "Shorten"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_give_the_line_and_a_fix(text, line, fix):
    with pytest.raises(ScriptError, match=fix) as caught:
        parse(text, 16)
    assert (
        str(caught.value).startswith(f"Line {line} ({[*text.splitlines(), ''][line - 1][:20]}")
        or fix == "Write a prompt"
    )


def test_style_appears_once_in_each_prompt():
    script = parse("a fox runs, 4K\nan owl sits, ink wash\n狐狸", 16, style="ink wash")
    assert [prompt.text for prompt in script.prompts] == [
        "a fox runs, 4K, ink wash",
        "an owl sits, ink wash",
        "狐狸, ink wash",
    ]
    assert parse(script.normal_form(), 16, style="ink wash") == script


FRAGMENTS = [
    *"0 5 48 1920 s f : ： - – | $ ＄ \\ [ ] ( ) { } \" “ ' , . ; = # * ``` --> 0:05 5s: 2-4s 0f-9f: <lora:a:1> --neg </think> Scene $time: --cut --seed @a Audio: [1s:".split(),
    *[
        "a fox",
        "runs",
        "at night",
        "on",
        "is",
        "the",
        "of",
        "and",
        "4K",
        "狐狸",
        "é",
        " ",
        " ",
        " ",
        "\n",
        "\n",
        "\r\n",
        "\ufeff",
        "\t",
    ],
]
scripts = st.lists(st.sampled_from(FRAGMENTS), max_size=24).map("".join) | st.text(max_size=40)


@seeded
@given(scripts)
def test_any_input_gives_a_script_that_parses_back_or_a_script_error(text):
    try:
        script = parse(text, 16)
    except ScriptError as error:
        assert re.match(r"Line \d+ \(", str(error))
    else:
        assert parse(script.normal_form(), 24) == script


sentences = st.lists(
    st.sampled_from(
        'a the fox foxes runs running is and in at on left night of 4K deep up (red,old:1.2) slowly wearing At dawn, snow. 狐狸 says "Go."'.split()
    ),
    min_size=2,
    max_size=14,
).map(" ".join)


@seeded
@given(
    st.lists(st.lists(sentences, min_size=1, max_size=2).map("\n".join), min_size=1, max_size=4),
    st.sampled_from(["{}s: ", "[{0}s-{0}.5s] ", "- **{}s:** ", "Beat 1 ({}s): ", "0:0{}\n"]),
    st.just("") | sentences,
    st.just("") | sentences,
)
def test_the_encoder_gets_the_typed_words_in_order(scenes, key, before, after):
    text = "\n".join([before, *(key.format(2 * index) + scene for index, scene in enumerate(scenes)), "", after])
    assert [prompt.text for prompt in parse(text, 16).prompts] == [
        f"{before}\n{scene}\n\n{after}".strip() for scene in scenes
    ]


@seeded
@given(scripts)
def test_whatever_is_read_keeps_the_order_of_its_words(text):
    try:
        prompts = parse(text, 16).prompts
    except ScriptError:
        return
    for prompt in prompts:
        typed = iter(text)
        assert all(character in typed for character in prompt.text if character.isalnum())


@pytest.mark.parametrize("name", ["development", "held_out"])
def test_split_accuracy(name):
    rows = labelled(name)
    assert right([split_sentence(prompt) for prompt, *_ in rows], rows) / len(rows) >= 0.9


@pytest.mark.parametrize(
    "text",
    ["Ein alter Hund schläft in der Sonne", "un chien court dans la forêt", "Лиса бежит по снегу", "1girl, solo, long hair, night, city, 4k",
     "A fox walks in the snow. The camera follows it closely. Its breath hangs in the air.", "a fox walks in the snow " * 10 + "at night"],
)  # fmt: skip
def test_what_cannot_be_split_stays_whole(text):
    assert split_sentence(text) == [("subject", text)]


def test_own_components_and_order():
    text = "Under a streetlamp at midnight, an old dog is sleeping, 4K"
    assert components(split_sentence(text)) == ("an old dog", "is sleeping", "Under a streetlamp", "at midnight", "4K")
    names = component_names("Quality, subject, mood, place")
    assert components(split_sentence(text, names), names) == (
        "4K",
        "an old dog is sleeping",
        "",
        "Under a streetlamp at midnight",
    )
    with pytest.raises(ValueError, match="different names"):
        component_names("subject, subject")


def test_an_llm_answer_is_used_only_where_it_is_faithful():
    text = "0s: in rain sings Bob\n5s: an owl sits at night\n9s: a cat naps on a mat"
    answer = "<think>a $ b</think>Sure:\n```\n1. Bob $ sings $ in rain $ $\n2. an owl $ sits $ $ $\n3. a cat $ naps $ on a red mat $ $\n```"
    script = parse(text, 16, organized=answer)
    assert script.prompts[0].parts == (("place", "in rain"), ("action", " sings"), ("subject", " Bob"))
    assert script.prompts[1:] == parse(text, 16).prompts[1:]
    (chinese,) = parse("夜里，狐狸奔跑", 16, organized="狐狸 $ 奔跑 $ $ 夜里").prompts
    assert chinese.parts == (("time", "夜里，"), ("subject", "狐狸"), ("action", "奔跑"))
    assert "Line 2" in script.notices[0] and "dropped at, night" in script.notices[0]
    assert "Line 3" in script.notices[1] and "invented red" in script.notices[1]
    with pytest.raises(ValueError, match="split 1 prompts, but the script has 3"):
        parse(text, 16, organized="Bob $ sings")
    assert "3. a cat naps on a mat" in organize.instruction(read(text)[0], COMPONENTS)


def test_padding():
    prompts = [
        [Component("ab", "Ab"), Component("", ""), Component("", "")],
        [Component("cdefg", "Cdefg"), Component("hi", "hi"), Component("", "")],
    ]
    assert ["".join(part) for part in align(prompts, "repeat", "_")[0]] == ["abAbA", "__", ""]
    assert ["".join(part) for part in align(prompts, "blank", "_")[0]] == ["ab___", "__", ""]


def test_subject_meets_subject_wherever_it_stands():
    first, second = {"subject": [0, 1], "time": [2], "": [3, 4]}, {"place": [0], "subject": [1, 2, 3], "": [4]}
    assert pairs(first, second, True) == [(0, 1), (1, 2), (0, 3), (2, None), (3, 4), (4, None), (None, 0)]
    assert pairs(first, second, False)[:3] == [(0, 1), (1, 2), (None, 3)]


def test_flags():
    script = parse(
        "<lora:all>\n0s: a fox --picture 2\n5s: an owl <lora:a/b c:0,5> --neg blur --CUT --seed=7\n9s: a cat\n--seed 3",
        16,
    )
    assert [(prompt.text, prompt.negative, prompt.directions) for prompt in script.prompts] == [
        ("a fox", "", Directions(picture=1, loras=(("all", 1.0),))),
        ("an owl", "blur", Directions(cut=True, seed=7, loras=(("all", 1.0), ("a/b c", 0.5)))),
        ("a cat", "", Directions(seed=3, loras=(("all", 1.0),))),
    ]
    assert parse(script.normal_form(), 16) == script and script.holds[0].end == 80
    assert Schedule(parse("0s-1s: a fox\n5s: an owl --cut", 16).holds).mix(79, True, True) == Mix(0)


@pytest.mark.parametrize(
    "text", ["4s-8s, 20s-end", "4-8s;20s–end", "64f-128f\n0:20-end", "4,0s-8,0s,20s-end", "4 to 8 seconds and 20s-end"]
)
def test_ranges(text):
    assert [(start.frame(16), end and end.frame(16)) for start, end in read_ranges(text, "ranges")] == [
        (64, 128),
        (320, None),
    ]


def test_an_overlap_is_the_transition():
    assert parse("0-5s: a fox\n4-9s: an owl", 16).holds == parse("0-4s: a fox\n5-9s: an owl", 16).holds


def test_a_transition_takes_the_seconds_before_its_key():
    schedule = Schedule(parse("0s: A\n10s: B", 16).holds)
    assert [schedule.mix(frame, True, True) for frame in (0, 144, 148, 159, 160, 999)] == [
        Mix(0),
        Mix(0),
        Mix(0, 0.25),
        Mix(0, 15 / 16),
        Mix(1),
        Mix(1),
    ]


@pytest.mark.parametrize(
    "method, expected",
    list(zip(METHODS, [[Mix(1), Mix(1, 0.5)], [Mix(1, 0.5)] * 2, [Mix(1)] * 2, [Mix(0), Mix(1, 0.5)]], strict=True)),
)
def test_methods(method, expected):
    schedule = Schedule(parse("0f: A\n20f-30f: B\n40f: C", 16).holds, method)
    assert [schedule.mix(35, False, False), schedule.mix(35, True, False)] == expected
    assert schedule.mix(35, False, True) == expected[1]


def test_easing():
    holds = parse("0f-0f: A\n4f: B", 16).holds
    assert [Schedule(holds, easing=name).mix(1, True, True).weight for name in EASINGS] == pytest.approx(
        [0.25, 0.1464, 0.0625, 0.4375], abs=1e-4
    )
