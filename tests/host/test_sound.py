"""Sound through the windows, and into the file."""

import av
import comfy.ldm.minimax.model
import pytest
import torch
import vaes
from comfy.nested_tensor import NestedTensor
from comfy_extras import nodes_lt, nodes_lt_audio, nodes_minimax_h3
from comfyui_tiara.nodes import video
from comfyui_tiara.tiara.host.media import sound
from comfyui_tiara.tiara.host.sampler.continuations import minimax
from continuing import close, inputs_of
from drive import advanced, long, node, parts, sample, stock, tracks
from kinds import KINDS
from recording import recorded

import nodes as core

H3, LTX = KINDS["minimax"], KINDS["ltx2"]


def empty(name, frames, fps=24):
    """The prompt and the latent."""
    if name == "minimax":
        return H3.case.prompt(1), stock(nodes_minimax_h3.EmptyMiniMaxH3LatentAV, 32, 32, frames)[0]
    picture = stock(nodes_lt.EmptyLTXVLatentVideo, 32, 32, frames)[0]
    audio = stock(nodes_lt_audio.LTXVEmptyLatentAudio, frames, fps, 1, vaes.ltx_sound())[0]
    prompt = stock(nodes_lt.LTXVConditioning, LTX.case.prompt(1), LTX.case.prompt(1), fps)[0]
    return prompt, stock(nodes_lt.LTXVConcatAVLatent, picture, audio)[0]


@pytest.mark.parametrize(
    "name, clip, fps", [("minimax", 141, 24), ("ltx2", 121, 24), ("ltx2", 97, 25), ("ltx2", 121, 29.97)]
)
def test_five_minutes_have_no_slip(name, clip, fps):
    """The model writes into each latent its own time within the window, and a number for the window."""
    kind, windows = KINDS[name], []
    rate, axis = (40, 3) if name == "minimax" else (25, 2)

    def clock(apply, call):
        windows.append(1)
        shapes = call["c"]["latent_shapes"]
        times = [
            torch.arange(shape[a]).view(-1, *[1] * (len(shape) - 1 - a)).expand(shape)
            for shape, a in zip(shapes, (2, axis), strict=True)
        ]
        labels = torch.cat([(1000.0 * len(windows) + time).flatten() for time in times])
        return labels.to(call["input"].device).view_as(call["input"])

    model = kind.case.model.clone()
    model.set_model_unet_function_wrapper(clock)
    prompt, latent = empty(name, clip, fps)
    made = tracks(long(parts(model, prompt, steps=1), latent, length=round(300 * fps), memory="off"))
    frames = kind.frames(made[0].shape[2])
    assert [track.shape for track in made] == [track.shape for track in tracks(empty(name, frames, fps)[1])]
    starts = []
    for track, own_axis in zip(made, (2, axis), strict=True):
        labels = track.movedim(own_axis, 0).flatten(1)[:, 0].round().long()
        assert (labels >= 1000).all() and (labels.diff() > 0).all()
        starts.append({int(label) // 1000: index - int(label) % 1000 for index, label in enumerate(labels)})
    assert len(windows) == len(starts[0]) == len(starts[1]) > 50
    for window, first in starts[0].items():
        seconds = (first // 5 * 17 if name == "minimax" else first * 8) / fps
        assert abs(starts[1][window] / rate - seconds) <= 0.5 / rate + 1e-9


@pytest.mark.parametrize("seconds", [20, 4])
def test_given_sound_stays_as_it_is(seconds, caplog):
    prompt, latent = empty("ltx2", 65)
    waveform = {"waveform": 0.1 * torch.randn(1, 2, seconds * 16000), "sample_rate": 16000}
    encoded = stock(nodes_lt_audio.LTXVAudioVAEEncode, waveform, vaes.ltx_sound())[0]
    (kept,) = core.SetLatentNoiseMask().set_mask(encoded, torch.zeros(1, 64, 64))
    both = stock(nodes_lt.LTXVConcatAVLatent, {"samples": tracks(latent)[0]}, kept)[0]
    made = long(parts(LTX.case.model, prompt, solver="uni_pc"), both, length=161)
    count = min(168, kept["samples"].shape[2])
    assert tracks(made)[1].shape[2] == 168 and torch.equal(tracks(made)[1][:, :, :count], kept["samples"][:, :, :count])
    assert made["noise_mask"].unbind()[1][0, 0, :, 0].tolist() == [0] * count + [1] * (
        168 - count
    )  # for a second stage
    assert ("the rest is generated" in caplog.text) == (seconds == 4)


def with_pictures(frames):
    clip = type(
        "Clip", (), {"tokenize": lambda *_, **__: None, "encode_from_tokens_scheduled": lambda *_: H3.case.prompt(1)}
    )()
    return stock(nodes_minimax_h3.MiniMaxH3ImageToVideo, clip, H3.vae, "", 64, 32, frames, *torch.rand(2, 1, 32, 64, 3))


def test_a_moved_block_is_to_the_model_what_the_hosts_keyframe_is():
    prompt, latent = with_pictures(22)
    blocks = [[prompt[0][0], {"minimax_refs": [minimax._block(each) for each in prompt[0][1]["minimax_keyframes"]]}]]
    moved = H3.case.model.clone()
    moved.add_wrapper("sampler_sample", minimax._with_blocks_moved)
    expected, found, unmoved = (
        tracks(advanced(parts(*pair), latent))
        for pair in ((H3.case.model, prompt), (moved, blocks), (H3.case.model, blocks))
    )
    assert all(map(close, found, expected)) and not close(unmoved[0], expected[0])


def test_minimax_has_its_first_picture_at_the_start_and_its_last_at_the_end():
    (prompt, latent), runs = with_pictures(39), []
    first, last = (each["latent"] for each in prompt[0][1]["minimax_keyframes"])
    long(parts(recorded(H3.case.model, runs), prompt, steps=1), latent, length=107)
    shown = [[value for key, value in inputs_of(run).items() if "cond_video_latents" in key] for run in runs]
    assert [[any(torch.equal(each, picture) for each in own) for own in shown] for picture in (first, last)] == [
        [1, 0, 0],
        [0, 0, 1],
    ]
    own = inputs_of(runs[-1])
    picture, _, frames = (
        own["minimax_payload.layout.positions"][start, 0] for start, _ in own["minimax_payload.layout.segments"][-3:]
    )
    assert float(picture - frames) == pytest.approx(38 * 40 / 24)


def test_a_host_that_places_clips_itself_is_given_keyframes(monkeypatch):
    """Later hosts take a keyframe of any length, with sound, and their layout has no frame count."""
    model, seen = H3.case.model.clone(), []
    model.set_model_unet_function_wrapper(
        lambda _, call: seen.append(call["c"]["minimax_payload"]) or call["input"] * 0.5
    )
    monkeypatch.setattr(comfy.ldm.minimax.model, "PackedLayout", lambda *_, **__: None)
    monkeypatch.setattr(
        type(model.model), "extra_conds", lambda _, **cond: {"minimax_payload": comfy.conds.CONDConstant(cond)}
    )
    prompt, latent = empty("minimax", 73)
    speech = torch.randn(1, 32, 2, 200)
    prompt[0][1]["minimax_keyframes"] = [{"resolved_frame_index": 0, "audio_latent": speech}]
    picture, audio = tracks(long(parts(model, prompt, steps=1), latent, length=124))
    past, heard, guide = seen[1]["minimax_keyframes"]
    assert torch.equal(past["latent"], picture[:, :, 15:22]) and torch.equal(heard["audio_latent"], audio[..., 85:122])
    assert torch.equal(guide["audio_latent"], speech[..., 85:]) and "minimax_refs" not in seen[1]


@pytest.mark.parametrize("name", ["minimax", "ltx2"])
def test_a_clip_is_extended_with_its_sound(name):
    kind, frames = KINDS[name], 73
    prompt, latent = empty(name, frames)
    clip, runs = advanced(parts(kind.case.model, prompt), latent), []
    longer = sample(recorded(kind.case.model, runs), latent, prompt, cfg=1.0, window=0, length=121, start_latent=clip)
    for old, new in zip(tracks(clip), longer.unbind(), strict=True):
        assert torch.equal(new[tuple(map(slice, old.shape))], old) and new.numel() > old.numel()
    assert len(runs) == 1
    with pytest.raises(ValueError, match="without its sound"):
        sample(kind.case.model, latent, prompt, length=121, start_latent={"samples": tracks(clip)[0]})


def heard(result):
    with av.open(result.get_stream_source()) as container:
        pieces = [torch.from_numpy(frame.to_ndarray()) for frame in container.decode(audio=0)]
        return torch.cat(pieces, 1), container.streams.audio[0].rate


@pytest.mark.parametrize("name, frames", [("minimax", 583), ("ltx2", 577), ("ltx2", 241), ("ltx2", 9)])
def test_pieces_give_the_sound_of_a_whole_decode(name, frames, monkeypatch):
    vae, latent = (
        vaes.minimax_sound() if name == "minimax" else vaes.ltx_sound(),
        torch.randn_like(tracks(empty(name, frames)[1])[1]),
    )
    whole, sizes, decode = vae.decode(latent)[0].T, [], vae.decode
    monkeypatch.setattr(vae, "decode", lambda piece: sizes.append(max(piece.shape)) or decode(piece))
    track = sound.decoded(vae, latent, frames, 24)
    found = torch.cat(list(track.pieces), 1)
    assert found.shape[1] == round(frames / 24 * track.rate) and max(sizes) <= 14 * 40
    shared = min(found.shape[1], whole.shape[1])
    assert whole.std() > 1e-3 and (found[:, :shared] - whole[:, :shared]).abs().max() < 1e-3 * whole.abs().max()


@pytest.mark.parametrize("rate, channels", [(44100, 2), (37000, 1)])
def test_a_click_after_five_minutes_is_written_at_its_time(rate, channels):
    waveform = torch.zeros(1, channels, 310 * rate)
    waveform[..., 299 * rate : 299 * rate + 20] = 0.9
    inputs = {"samples": {"samples": torch.zeros(1, 16, 1201, 2, 2)}, "vae": vaes.video(), "fps": 16.0}
    found, written = heard(node(video.DecodeLong, **inputs, audio={"waveform": waveform, "sample_rate": rate}))
    assert len(found) == channels and abs(int(found[0].argmax()) / written - 299) < 0.002
    assert found.shape[1] / written == pytest.approx(4801 / 16, abs=0.05)


@pytest.mark.parametrize("name", ["minimax", "ltx2"])
def test_decode_long_writes_generated_sound_or_names_what_is_missing(name):
    kind, own, other = KINDS[name], *(vaes.minimax_sound(), vaes.ltx_sound())[:: 1 if name == "minimax" else -1]
    picture, audio = (torch.randn_like(track) for track in tracks(empty(name, 73)[1]))
    inputs = {"samples": {"samples": NestedTensor([picture, audio])}, "vae": kind.vae, "fps": 24.0, "audio_vae": own}
    found, rate = heard(node(video.DecodeLong, **inputs))
    assert found.shape[1] / rate == pytest.approx(73 / 24, abs=0.07) and found.std() > 1e-3
    for change, named in [
        ({"audio_vae": None}, "Connect the model's audio VAE"),
        ({"audio_vae": other}, "does not fit"),
        ({"audio_vae": kind.vae}, "does not fit"),
        ({"fps": 16.0}, "about 24"),
        ({"samples": {"samples": picture}}, "has no sound"),
    ]:
        with pytest.raises(ValueError, match=named):
            node(video.DecodeLong, **inputs | change)


@pytest.mark.parametrize("name", ["minimax", "ltx2"])
def test_picture_and_sound_that_are_swapped_are_named(name):
    prompt, latent = empty(name, 73)
    picture, audio = stock(nodes_lt.LTXVSeparateAVLatent, latent)
    with pytest.raises(ValueError, match="Swap video_latent and audio_latent"):
        long(parts(KINDS[name].case.model, prompt), stock(nodes_lt.LTXVConcatAVLatent, audio, picture)[0])
