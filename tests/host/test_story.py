"""Story with the host's real tokenizers, and what each frame and moment of sound reads under the Long Sampler."""

import re
from contextlib import contextmanager
from unittest import mock

import comfy.model_patcher
import pytest
import torch
import vaes
from comfy_extras import nodes_lt, nodes_lt_audio, nodes_minimax_h3, nodes_wan
from comfyui_tiara.nodes import prompts, story
from comfyui_tiara.tiara.attention import joint
from comfyui_tiara.tiara.host.media import demo
from comfyui_tiara.tiara.sampling import posing
from drive import advanced, denoise, gap, ksample, long, node, parts, sample, stock, tracks, with_options
from encoders import Rows
from films import film
from kinds import KINDS
from official import prompts_of
from tiny import CASES

import nodes as core

PICTURE = torch.rand(1, 32, 32, 3, generator=torch.Generator().manual_seed(0))


def told(name, script, **inputs):
    return stock(story.Story, KINDS[name].case.model, Rows(name), script, **inputs)


def first_clip(name, positive, negative):
    """(positive, negative, latent) from the model's own nodes, with a start picture."""
    kind = KINDS[name]
    if name == "minimax":
        return positive, negative, stock(nodes_minimax_h3.EmptyMiniMaxH3LatentAV, 32, 32, 124)[0]
    if name == "ltx2":
        audio = stock(nodes_lt_audio.LTXVEmptyLatentAudio, 121, 25, 1, vaes.ltx_sound())[0]
        positive, negative, video = stock(
            nodes_lt.LTXVImgToVideo, positive, negative, PICTURE, kind.vae, 32, 32, 121, 1, 1.0
        )
        return positive, negative, stock(nodes_lt.LTXVConcatAVLatent, video, audio)[0]
    return stock(nodes_wan.WanImageToVideo, positive, negative, kind.vae, 32, 32, 81, 1, PICTURE)


def stock_encoded(name, text):
    clip = Rows(name)
    if name == "minimax":
        return stock(nodes_minimax_h3.MiniMaxH3ImageToVideo, clip, KINDS[name].vae, text, 32, 32, 124, PICTURE)[0]
    return core.CLIPTextEncode().encode(clip, text)[0]


@contextmanager
def listening(name, model):
    """In the first layer, attention to a text gives a number that stands for that text.

    Yields the model, and for each call those numbers for its latent frames and for its sound.
    """
    network, calls, inside, handles = model.model.diffusion_model, [], [], []
    if name == "ltx2":
        block = network.transformer_blocks[0]
        modules = [(block.attn2, block.attn2.to_out), (block.audio_attn2, block.audio_attn2.to_out)]
    else:
        block = network.blocks[0]
        modules = [(block.attn, block.attn.out_proj) if name == "minimax" else (block.cross_attn, block.cross_attn.o)]

    def override(backend, q, k, v, *args, **kwargs):
        out = backend(q, k, v, *args, **kwargs)
        first = v[:, :, 0].flatten(1) if v.ndim == 4 else v[:, 0]
        return first[:, 0].view(-1, 1, 1).expand_as(out).clone() if inside else out

    def attend_jointly(q, k, v, mask, grid, streams, *rest, original=joint.attend):
        """No override serves several prompts in joint attention, so all but each text's first token is hidden."""
        if inside:
            mask = q.new_full((1, 1, 1, k.shape[2]), -torch.inf)
            mask[..., [span.start for span in streams.spans]] = 0
        return original(q, k, v, mask, grid, streams, *rest)

    def note(apply, call):
        calls.append([])
        out, shapes = apply(call["input"], call["timestep"], **call["c"]), call["c"].get("latent_shapes")
        latents = (shapes[0] if shapes else call["input"].shape)[2]
        if name == "minimax":
            (rows,), count = calls[-1], shapes[1][3]
            left, right = rows[-latents - 2 * count : -latents].chunk(2)
            assert torch.equal(left, right)
            calls[-1] = [rows[-latents:], left]
        calls[-1][0] = calls[-1][0].view(latents, -1)[:, 0]
        return out

    for module, projection in modules:
        handles += [
            module.register_forward_pre_hook(lambda *_: inside.append(1)),
            module.register_forward_hook(lambda *_: inside.clear()),
            projection.register_forward_pre_hook(lambda _, args: calls[-1].append(args[0][..., 0].flatten())),
        ]
    model = with_options(model, optimized_attention_override=override)
    model.set_model_unet_function_wrapper(note)
    try:
        with mock.patch.object(joint, "attend", attend_jointly):
            yield model, calls
    finally:
        for handle in handles:
            handle.remove()


def readings(name, script, texts):
    """For each window: its first video frame, then what its frames and its sound read. And each text's own numbers."""
    kind = KINDS[name]
    pictures = {"pictures": PICTURE, "vae": kind.vae} if name == "minimax" else {}
    model, positive, negative, frames, _ = told(name, script, **pictures)
    positive, _, latent = first_clip(name, positive, negative)
    with listening(name, model) as (model, calls):
        made = long(parts(model, positive, steps=1), latent, length=frames, vae=kind.vae)
        assert kind.frames(tracks(made)[0].shape[2]) == frames
        windows = calls.copy()
        calls.clear()
        for text in texts:
            own = stock_encoded(name, text)
            advanced(parts(model, first_clip(name, own, own)[0], steps=1), latent)
    stride = {"minimax": 102, "ltx2": 96}.get(name, 80)
    numbers = torch.tensor([[float(track[0]) for track in call] for call in calls])
    assert torch.pdist(numbers[:, :1]).min() > 1e-3
    return [(index * stride, *window) for index, window in enumerate(windows)], numbers


def frame_of(name, latent):
    return latent // 5 * 17 + latent % 5 * 4 if name == "minimax" else latent * KINDS[name].geometry[2]


def official(name):
    """A script of three scenes, 7 seconds apart, and each scene's text."""
    if name == "minimax":
        text = prompts_of("video_minimax_h3_i2v")[0].strip()
        style, *shots, audio = text.split("\n")
        texts = [f"{style}\n{shot.partition(': ')[2]}\n{audio}" for shot in shots]
        return re.sub(r"SHOT (\d):", lambda match: f"{7 * int(match[1]) - 7}s:", text), texts
    names = {"ltx2": ["ltx2_3_t2v", "ltx2_3_ia2v", "ltx2_3_ic_lora"]}.get(
        name, ["wan2_2_14B_i2v", "wan2_2_14B_t2v", "wan2_2_5B_fun_inpaint"]
    )
    texts = [next(text for text in prompts_of(f"video_{each}") if text[0].isupper()).strip() for each in names]
    return "\n".join(f"{7 * index}s: {text}" for index, text in enumerate(texts)), texts


@pytest.mark.parametrize("name, fps", [("minimax", 24), ("ltx2", 25), ("wan22_i2v", 16)])
def test_official_prompts_are_read_at_their_times(name, fps):
    windows, numbers = readings(name, *official(name))

    def expected(frame, track):
        scene, rest = divmod(frame, 7 * fps)
        weight = max(0, rest / fps - 6) if scene < 2 else 0
        return numbers[scene, track].lerp(numbers[min(scene + 1, 2), track], weight)

    assert len(windows) >= 4
    for first, picture, *sound in windows:
        wanted = torch.stack([expected(first + frame_of(name, latent), 0) for latent in range(len(picture))])
        assert torch.allclose(picture, wanted, atol=1e-4)
        for heard in sound:
            rate, last = 40 if name == "minimax" else 25, frame_of(name, len(picture) - 1)
            for latent, number in enumerate(heard):
                frame = round((latent + 0.5) * fps / rate)
                near = [expected(first + max(0, min(last, frame + off)), -1) for off in (-1, 0, 1)]
                assert min(abs(number - each) for each in near) < 1e-4


@pytest.mark.parametrize("name, fps", [("minimax", 24), ("ltx2", 25)])
def test_a_line_is_spoken_once_and_never_blended(name, fps):
    texts = [
        "a fox runs at night",
        'an old owl sits and says: "Who is there at dawn?"',
        "an old owl sits.",
        "a snowy garden",
    ]
    windows, numbers = readings(name, f"0s: {texts[0]}\n4.5s: {texts[1]}\n16s: {texts[3]}", texts)
    read = []
    for first, _, heard in windows:
        distance, which = (heard[:, None] - numbers[:, -1]).abs().min(1)
        assert distance.max() < 1e-4
        read.append(which.unique_consecutive().tolist())
        if len(read[-1]) == 2:
            cut = first / fps + int((which == which[0]).sum()) / (40 if name == "minimax" else 25)
            assert min(abs(cut - 4.5), abs(cut - 16)) <= 1.5 / fps
    # The scene starts too late in the first window for the line, and goes on after the second.
    assert read[:3] == [[0, 2], [0, 1], [2]] and all(1 not in each for each in read[2:]) and read[-1][-1] == 3


def test_a_model_without_sound_keeps_the_dialogue_in_every_window():
    text = 'an old owl sits and says: "Who?"'
    windows, numbers = readings("wan22_i2v", f"0s-12s: {text}", [text, "a fox"])
    assert len(windows) == 3 and all(torch.allclose(picture, numbers[0]) for _, picture in windows)


def test_a_line_too_long_for_its_scene_is_named(caplog):
    model, positive, negative, frames, _ = told("ltx2", f'0s: a fox\n6s: an owl says "{"word " * 30}."')
    long(parts(model, positive, steps=1), first_clip("ltx2", positive, negative)[2], length=frames)
    assert re.search(r"Line 2 .*takes about 12.0 s", caplog.text)


@pytest.mark.parametrize("references", [False, True])
def test_minimax_gets_what_its_own_node_gives(references):
    kind, text = KINDS["minimax"], "<Picture 1> runs"
    latent = stock(nodes_minimax_h3.EmptyMiniMaxH3LatentAV, 64, 32, 22)[0]
    size = {"clip": Rows("minimax"), "vae": kind.vae, "prompt": text, "width": 64, "height": 32, "length": 22}
    if references:
        sound = {"waveform": torch.randn(1, 2, 32000), "sample_rate": 32000}
        inputs = {
            "ref_images": {"a": PICTURE, "b": torch.rand(1, 64, 32, 3)},
            "ref_audios": {"a": sound},
            "audio_vae": vaes.minimax_sound(),
        }
        expected = stock(nodes_minimax_h3.MiniMaxH3ReferenceToVideo, **size, **inputs)[0]
    else:
        inputs = {"pictures": torch.cat([PICTURE, 1 - PICTURE])}
        expected = stock(nodes_minimax_h3.MiniMaxH3ImageToVideo, **size, first_frame=PICTURE, last_frame=1 - PICTURE)[0]
    model, positive, *_ = told(
        "minimax", f"0s: {text}\n9s: a much longer second prompt", vae=kind.vae, latent=latent, **inputs
    )
    ours, theirs = (tracks(advanced(parts(model, each), latent)) for each in (positive, expected))
    assert all(map(torch.equal, ours, theirs))


def test_keyframes_of_unequal_length_keep_their_picture():
    conditionings = [stock_encoded("minimax", text) for text in ("a fox", "an old grey owl sits very still")]
    chain = node(prompts.PromptKeyframe, conditioning=conditionings[0], fps=24)
    chain = node(prompts.PromptKeyframe, conditioning=conditionings[1], seconds=3, fps=24, prompts=chain)
    blended, model = node(prompts.PromptBlend, prompts=chain), KINDS["minimax"].case.model
    latent = first_clip("minimax", None, None)[2]
    without = [[blended[0][0], blended[0][1] | {"minimax_keyframes": None}]]
    assert gap(*(tracks(advanced(parts(model, each), latent))[0] for each in (blended, without))) > 1e-3


@pytest.mark.parametrize(
    "name, fps, frames", [("wan22_i2v", 16, 161), ("wan_5b", 24, 241), ("ltx2", 25, 257), ("minimax", 24, 243)]
)
def test_it_knows_the_rate_and_the_frame_grid(name, fps, frames):
    _, positive, _, *found = told(name, "a fox\nan owl")
    assert found == [frames, fps] and positive[0][1].get("frame_rate") == (25 if name == "ltx2" else None)


def test_mistakes_name_their_fix():
    vae, latent = KINDS["minimax"].vae, stock(nodes_minimax_h3.EmptyMiniMaxH3LatentAV, 64, 32, 22)[0]
    for name, inputs, fix in [
        ("minimax", {"fps": 16}, "Set fps to 0"),
        ("minimax", {"pictures": PICTURE}, "Connect it to vae"),
        ("minimax", {"pictures": PICTURE.expand(3, -1, -1, -1), "vae": vae}, "ref_images"),
        ("minimax", {"pictures": PICTURE.expand(2, -1, -1, -1), "vae": vae}, "to latent"),
        ("wan22_i2v", {"pictures": PICTURE, "vae": vae}, "image-to-video node"),
    ]:
        with pytest.raises(ValueError, match=fix):
            told(name, "a fox", **inputs)
    with pytest.raises(ValueError, match="Story's latent"):
        advanced(parts(*told("minimax", "a fox", pictures=PICTURE, vae=vae)[:2]), latent)
    with pytest.raises(ValueError, match="Story does not support|Story cannot"):
        stock(story.Story, CASES["svd"].model, Rows("wan22_i2v"), "a fox")


def test_each_scene_has_its_own_negative_in_the_same_call(caplog):
    model, clip, _ = demo.load()
    script, x = (
        "0f-8f: a red ball --neg blue\n16f: a blue box at night\nNegative prompt: small",
        torch.randn(1, 16, 8, 8, 8),
    )
    model, positive, negative, *_ = stock(story.Story, model, clip, script, negative="white")
    batches = []
    model.set_model_unet_function_wrapper(
        lambda apply, call: batches.append(len(call["input"])) or apply(call["input"], call["timestep"], **call["c"])
    )
    against = stock(story.Story, model, clip, "0f-8f: white, small, blue\n16f: white, small")[1]
    together = denoise(model, x, positive, negative=negative)[0]
    assert batches == [2] and "negative prompt" not in caplog.text
    apart = 2 * denoise(model, x, positive)[0] - denoise(model, x, against)[0]
    assert gap(together, apart) < 1e-4 and "not used at cfg 1" in caplog.text
    plain = core.CLIPTextEncode().encode(clip, "white")[0]
    assert gap(together, denoise(model, x, positive, negative=plain)[0]) > 1e-2
    assert batches[-1] == 2 and "Connect the negative output" in caplog.text


def test_no_usual_path_loads_the_model_again(monkeypatch):
    """With dynamic VRAM, the host asks for a second copy of the model when a conditioning has any hook."""
    model, clip, _ = demo.load()
    script, latent, copies = "0f: a red ball\n24f: a blue box", torch.zeros(1, 16, 12, 8, 8), []
    aligned = node(prompts.PromptAlign, clip=clip, script=node(prompts.PromptSplit, script=script))
    hooked = node(prompts.PromptBlend, prompts=aligned)
    chained, _, patched = stock(prompts.PromptBlend, aligned, 0, 1, -1, model=model)
    own, positive, *_ = stock(story.Story, model, clip, script)
    expected = ksample(model, latent, hooked)

    set_conds = comfy.samplers.CFGGuider.inner_set_conds

    def as_if_dynamic(guider, conds):
        with monkeypatch.context() as patch:
            patch.setattr(comfy.model_patcher.ModelPatcher, "is_dynamic", lambda _: True)
            patch.setattr(
                comfy.model_patcher.ModelPatcher,
                "get_non_dynamic_delegate",
                lambda self: copies.append(1) or self,
                raising=False,
            )
            set_conds(guider, conds)

    monkeypatch.setattr(comfy.samplers.CFGGuider, "inner_set_conds", as_if_dynamic)
    assert torch.equal(ksample(own, latent, positive), expected)
    assert torch.equal(ksample(patched, latent, chained), expected)
    assert torch.equal(long(parts(model, positive), latent)["samples"], long(parts(own, positive), latent)["samples"])
    for preset in ("default", "fifo"):
        assert torch.equal(*(sample(model, latent, each, preset=preset) for each in (hooked, positive)))
    assert not copies
    ksample(model, latent, hooked)
    assert copies
    with pytest.raises(ValueError, match="MODEL that comes out of Story"):
        ksample(model, latent, positive)


def test_a_posed_context_is_not_carried_into_the_window_after_a_change(monkeypatch):
    """The correction would keep what is left of the old scene for good."""
    corrected = []
    monkeypatch.setattr(posing, "corrected", lambda denoised, *_: corrected.append(1) or denoised)
    plain = film("wan", "0s-16s: a fox", saves=False, steps=1)
    assert len(corrected) == len(plain.calls) - 1
    corrected.clear()
    film("wan", "0s-6s: a fox\n6.5s-16s: an owl", saves=False, steps=1)
    assert len(corrected) == len(plain.calls) - 3
