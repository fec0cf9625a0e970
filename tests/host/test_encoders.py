"""Alignment with the host's real tokenizers and tiny random encoders."""

from itertools import chain

import comfy.sd
import comfy.sd1_clip
import comfy.sdxl_clip
import comfy.utils
import pytest
import torch
from comfyui_tiara.nodes import prompts
from comfyui_tiara.tiara.host.media import demo
from comfyui_tiara.tiara.host.media.tokens import _Stream
from comfyui_tiara.tiara.host.models.text import Text
from comfyui_tiara.tiara.prompts.schedule import Mix
from drive import denoise, gap, mixed, node
from encoders import ENCODERS, SCRIPT, Echo, echo, encoder

every = pytest.mark.parametrize("name", [*ENCODERS, "demo"])
with_weights = pytest.mark.parametrize("name", [name for name in ENCODERS if name != "minimax"])


def aligned(clip, script, padding="repeat_in_text"):
    return prompts.PromptAlign.execute(clip, node(prompts.PromptSplit, script=script), padding).args


def conditionings(found):
    return [scene.conditioning for scene in found.scenes]


def tokens(name, script, padding="repeat_in_text"):
    return [each[0][1]["tokens"] for each in conditionings(aligned(echo(name), script, padding)[0])]


def skip_merging(name):
    if name == "llama" and " " not in echo(name).tokenize.__self__.llama.decode(
        [t for t, _ in echo(name).tokenize("a red cat")["llama"][0][-4:]]
    ):
        return {"llama"}  # this transformers release drops Llama's spaces, so ids depend on the neighbouring word
    return set()


def same(name, found, text):
    expected = echo(name).tokenize(text)
    return all(found[key] == expected[key] for key in expected.keys() - skip_merging(name))


TYPED = [
    "a dog on the left chases a cat on the right",
    "At night, (an old:1.3) fox runs, 4K.",
    'Close-up. Mara slams the door and says: "Go."',
    "The camera follows a woman in a mustard raincoat along a wet street.\nShe stops at a window. " * 4 + "It is late.",
    "她说：“快走。”",
    "黄昏时分，一位穿着黄色雨衣的女子沿着湿漉漉的街道慢慢走着，镜头跟随着她，路灯一盏一盏地亮起来。",
]


@every
@pytest.mark.parametrize("padding", ["repeat", "blank", "none"])
def test_the_encoder_gets_what_clip_text_encode_gives_it(name, padding):
    script = "\n".join(f"{5 * index}s: {text}" for index, text in enumerate(TYPED))
    assert tokens(name, script, padding) == [echo(name).tokenize(text) for text in TYPED]


@pytest.mark.parametrize("name", ["clip_l", "sdxl", "t5_ltx", "umt5", "demo"])
def test_each_component_is_found_among_the_encoded_rows(name):
    found, table = aligned(echo(name), "A big one.\n0s: at night, a red ball moves left on grass\n5s: 狐狸", "repeat")
    ids = [token for token, _ in chain(*next(iter(found.scenes[0].conditioning[0][1]["tokens"].values())))]
    stream = _Stream(echo(name), next(iter(echo(name).tokenize("a"))))
    for component, text in {
        "time": "at night,",
        "subject": "a red ball",
        "action": "moves left",
        "place": "on grass",
    }.items():
        assert [ids[row] for row in found.scenes[0].rows[component]][-2:] == [
            token for token, _ in stream.content(f"a {text}")
        ][-2:]
    assert sorted(chain(*found.scenes[0].rows.values())) == list(range(len(ids))) and found.scenes[1].rows is None
    shown = [row.split(maxsplit=5)[5] for row in table.split("\n\n")[0].splitlines() if row.startswith("1 ")]
    assert " ".join(shown) == "A big one. at night, a red ball moves left on grass"


@every
def test_padding_gives_the_tokens_of_the_written_out_prompt(name):
    script = "a ball $ moves $ $ at night\na ball a ball $ moves moves moves $ $ at night"
    short, long = tokens(name, script)
    assert same(name, short, "a ball a ball moves moves moves at night") or name in ("gemma", "umt5")
    assert same(name, long, "a ball a ball moves moves moves at night")
    assert same(name, tokens(name, script, "none")[0], "a ball moves at night")
    assert tokens(name, script, "commas_in_text")[0] != short


@every
@pytest.mark.parametrize("padding", ["repeat_in_text", "commas_in_text"])
def test_three_words_beside_600_have_equal_shapes_and_lose_nothing(name, padding):
    short, long = tokens(name, f"a ball $ $ $ at night\n{'a box is ' * 200} $ moves $ $ at noon", padding)
    for key in short:
        assert list(map(len, short[key])) == list(map(len, long[key]))
        assert len(list(chain(*long[key]))) >= 500
    assert same(name, long, "a box is " * 200 + "moves at noon") or name in ("gemma", "umt5")


@every
def test_an_empty_component_borrows_no_word(name):
    empty, full = tokens(name, "a ball $ $ on grass\na ball $ moves left $ on grass")
    own = {
        key: {token for token, _ in chain(*chunks)} for key, chunks in echo(name).tokenize("a ball, on grass").items()
    }
    for key in own.keys() - skip_merging(name):
        assert {token for token, _ in chain(*empty[key])} <= own[key]
        assert empty[key] != full[key]


@pytest.mark.parametrize("name", ["clip_l", "sdxl", "t5_ltx", "demo"])
def test_weights_survive_padding(name):
    found = tokens(name, "(red:1.4) $ moves\nbig big big $ moves")[0]
    for chunks in found.values():
        assert [weight for _, weight in chunks[0] if weight != 1] == [1.4] * 3


def test_textual_inversion_is_repeated_and_blended(tmp_path):
    vectors = torch.randn(2, 16)
    comfy.utils.save_torch_file({"emb_params": vectors}, str(tmp_path / "ink.safetensors"))
    script, clip = "embedding:ink $ runs\nan old grey barn owl $ runs", encoder("clip_l").clone()
    clip.tokenizer = comfy.sd1_clip.SD1Tokenizer(embedding_directory=str(tmp_path))
    row = aligned(Echo(clip.tokenizer), script)[0].scenes[0].conditioning[0][1]["tokens"]["l"][0]
    assert torch.equal(torch.stack([token for token, _ in row[1:6]]), vectors[[0, 1, 0, 1, 0]])
    found, _ = aligned(clip, script)
    assert gap(Text.of(found.encode_mix(Mix(0, 0.0))).embedding, Text.of(conditionings(found)[0]).embedding) < 1e-4


def test_token_table():
    rows = [row.split() for row in aligned(echo("clip_l"), SCRIPT)[1].splitlines()]
    assert rows[2] == ["1", "subject", "0-3", "2", "2", "a", "fox"]
    assert rows[4] == ["1", "place", "7-9", "0", "3"]


def test_too_many_tokens():
    for padding in ("repeat", "repeat_in_text"):
        with pytest.raises(ValueError, match="limit is 8,192"):
            tokens("t5_ltx", "a fox " * 5000, padding)


@with_weights
def test_encodes_to_equal_shapes_and_blends_inputs(name):
    found, _ = aligned(encoder(name), SCRIPT)
    first, second = map(Text.of, conditionings(found))
    assert first.embedding.shape == second.embedding.shape and torch.equal(first.mask, second.mask)
    assert gap(first.embedding, second.embedding) > 0.1
    for weight, expected in ((0.0, first), (1.0, second)):
        assert gap(Text.of(found.encode_mix(Mix(0, weight))).embedding, expected.embedding) < 1e-3
    assert gap(Text.of(found.encode_mix(Mix(0, 0.5))).embedding, first.towards(second, 0.5).embedding) > 1e-3


@pytest.mark.parametrize("name", ["sdxl", "llama"])
def test_padding_past_a_chunk_does_not_cut_the_pooled_text(name):
    clip = encoder(name)
    found, _ = aligned(clip, f"a fox $ runs\n{'an owl ' * 50} $ sits")
    assert torch.equal(
        Text.of(conditionings(found)[0]).pooled,
        clip.encode_from_tokens(clip.tokenize("a fox runs"), return_pooled=True)[1],
    )


def test_text_in_quotes_keeps_its_glyph_encoding():
    found, _ = aligned(encoder("qwen"), 'a sign reading "OPEN" $ glows\na sign $ fades')
    assert [len(Text.of(conditioning).glyphs) for conditioning in conditionings(found)] == [1, 0]


def test_input_blends_reach_the_model():
    """The demo encoder is linear, so both kinds of blend must agree."""
    model, clip, _ = demo.load()
    found, _ = aligned(clip, "0f-4f: a red ball at noon\n24f: a big blue box at night")
    x = torch.randn(1, 16, 8, 8, 8)
    on_inputs, on_outputs = (
        denoise(model, x, node(prompts.PromptBlend, prompts=found, blend_on=kind))[0]
        for kind in ("input_embeddings", "encoder_output")
    )
    assert gap(on_inputs, on_outputs) < 1e-3 < gap(on_inputs, denoise(model, x, mixed(*conditionings(found), 0.0))[0])
