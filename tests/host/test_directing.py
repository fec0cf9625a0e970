"""Cuts, seeds, pictures, loops, ranges and retakes, on tiny models of each kind."""

import av
import pytest
import torch
import vaes
from comfy_extras import nodes_wan
from comfyui_tiara.nodes import samplers, story, takes, video
from comfyui_tiara.tiara.host.media import decode
from comfyui_tiara.tiara.host.sampler.takes import names
from comfyui_tiara.tiara.host.sampler.timeline import CUTS, LOOP
from drive import ksample, node, sample, stock, tracks
from films import PICTURES, film, loaded
from kinds import KINDS

NAMES = ["wan", "wan22_i2v", "wan_5b", "wan_vace", "ltx2", "minimax"]
every = pytest.mark.parametrize("name", NAMES)


def make(name, script, **settings):
    return film(name, script, saves=False, **settings)


def differing(a, b, axis=2):
    return (a != b).movedim(axis, 0).flatten(1).any(1).nonzero()[:, 0].tolist()


def seconds_of(name, latents, fps):
    return KINDS[name].frames(latents) / fps


FPS = {"wan_5b": 24, "ltx2": 25, "minimax": 24}


@every
def test_nothing_crosses_a_cut(name):
    """Neither in the latents, nor in the sound, nor in the decoded frames."""
    films = [
        make(name, f"0s: {first}\n5s: {second} --cut")
        for first, second in (("a fox", "an owl"), ("a branch", "an owl"), ("a fox", "dawn"))
    ]
    ((start, lead),) = films[0].latent[CUTS].items()
    cut, length = start + lead.shape[2], films[0].tracks[0].shape[2]
    assert abs(seconds_of(name, cut, FPS.get(name, 16)) - 5) <= (0.36 if name == "minimax" else 0.17)
    assert differing(films[0].tracks[0], films[2].tracks[0]) == list(range(cut, length))
    assert max(differing(films[0].tracks[0], films[1].tracks[0])) == cut - 1
    if len(films[0].tracks) == 2:
        axis = 3 if name == "minimax" else 2
        before, after = (differing(films[0].tracks[1], other.tracks[1], axis) for other in films[1:])
        assert max(before) + 1 == min(after)
    pixels = [torch.cat(list(decode.frames(loaded(name)[2], each.tracks[0], each.latent[CUTS]))) for each in films[:2]]
    assert len(pixels[0]) == films[0].frames and max(differing(*pixels, 0)) == KINDS[name].frames(cut) - 1


def test_a_causal_vae_starts_afresh_at_a_cut():
    vae, samples, lead = vaes.wan(), torch.randn(1, 16, 7, 2, 2), torch.randn(1, 16, 1, 2, 2)
    found = torch.cat(list(decode.frames(vae, samples, {2: lead})))
    shots = vae.decode(samples[:, :, :3])[0], vae.decode(torch.cat([lead, samples[:, :, 3:]], 2))[0, 1:]
    assert torch.allclose(found, torch.cat(shots), atol=1e-4) and not torch.allclose(
        found, vae.decode(samples)[0], atol=1e-2
    )


@every
def test_a_seed_rerolls_from_its_scene_to_the_next_cut(name):
    text = "0s: a fox\n5s: an owl{}\n10s: a branch --cut"
    plain, seven, eight = (make(name, text.format(flag)) for flag in ("", " --seed 7", " --seed 8"))
    cut = next(start + lead.shape[2] for start, lead in plain.latent[CUTS].items())
    for a, b in ((plain, seven), (seven, eight)):
        changed = differing(a.tracks[0], b.tracks[0])
        earliest = 4.6 if name != "wan" else 3.9  # a posed context is cross-faded
        assert earliest < seconds_of(name, min(changed), FPS.get(name, 16)) < 5.4 and max(changed) == cut - 1
    assert make(name, "a fox --seed 7", seed=1).equals(make(name, "a fox", seed=7))


@every
def test_a_picture_is_led_into_and_out_of_unless_it_is_a_cut(name):
    text = "0s: a fox\n5s: an owl --picture {}"
    for flag, leads_in in (("", True), (" --cut", False)):
        first, second = (make(name, text.format(number) + flag) for number in (1, 2))
        cut = next(start + lead.shape[2] for start, lead in first.latent[CUTS].items())
        changed = differing(first.tracks[0], second.tracks[0])
        assert cut in changed and (cut - 2 in changed) == leads_in and 0 not in changed


def test_wan_gets_two_pictures_as_its_own_first_and_last_frame_node_gives_them():
    model, clip, vae = loaded("wan22_i2v")
    ours = make("wan22_i2v", "0s-3s: a fox --picture 1\n3s-5s: a fox --picture 2").calls[0]["c"]["c_concat"]
    prompt = stock(story.Story, model, clip, "a fox")[2]
    ends = {"start_image": PICTURES[:1], "end_image": PICTURES[1:2]}
    positive, _, latent = stock(nodes_wan.WanFirstLastFrameToVideo, prompt, prompt, vae, 32, 32, 49, 1, **ends)
    seen, model = [], model.clone()
    model.set_model_unet_function_wrapper(lambda _, call: seen.append(call["c"]["c_concat"]) or call["input"])
    ksample(model, latent, positive, steps=1, cfg=1.0)
    assert torch.allclose(ours, seen[0], atol=1e-4)


def test_minimax_gets_its_pictures_as_keyframes():
    calls = make("minimax", "0s-3s: a fox --picture 1\n3s-6s: a fox --picture 2", steps=1).calls
    payload, vae = calls[0]["c"]["minimax_payload"], loaded("minimax")[2]
    assert [each["resolved_frame_index"] for each in payload["keyframes"]] == [0, 72]
    for keyframe, picture in zip(payload["keyframes"], PICTURES.split(1), strict=False):
        assert torch.allclose(keyframe["latent"], vae.encode(picture))
    assert (payload["text_token_tags"] == 0).any()


@every
@pytest.mark.parametrize("strength", [1.0, 0.5])
def test_redo_makes_its_ranges_again_and_keeps_the_rest_exactly(name, strength):
    text, fps = "0s: a fox\n5s: an owl\n10s: a branch --cut", FPS.get(name, 16)
    first = make(name, text, steps=4)
    marked = node(takes.Redo, samples=first.latent, ranges="3s-4.5s, 9s-12s", strength=strength)
    second = make(name, text, latent=marked, steps=4)
    slack = 0.75 if name == "minimax" else 0.35
    for track, (old, new) in enumerate(zip(first.tracks, second.tracks, strict=True)):
        axis = 3 if (name, track) == ("minimax", 1) else 2
        changed, count = set(differing(old, new, axis)), old.shape[axis]
        for index in range(count):
            time = (index + 0.5) / count * first.frames / fps
            distance = min(max(start - time, time - end) for start, end in ((3, 4.5), (9, 12)))
            assert abs(distance) < slack or (index in changed) == (distance < 0), (track, time)
    assert len(second.calls) / (4 * strength) in (3, 4, 5) and second.latent.keys() == first.latent.keys()
    moved = first.tracks[0].clone()  # the new part reads what follows it
    after = max(index for index in differing(first.tracks[0], second.tracks[0]) if index < moved.shape[2] // 2) + 1
    moved[:, :, after] += 1
    samples = type(first.latent["samples"])([moved, first.tracks[1]]) if len(first.tracks) == 2 else moved
    third = make(name, text, latent=marked | {"samples": samples}, steps=4)
    assert after - 1 in differing(second.tracks[0], third.tracks[0])


@every
def test_a_loop_leads_back_to_its_first_frame_and_prompt(name):
    plain, looped = (make(name, "0s: a fox\n5s: an owl", loop=loop) for loop in (False, True))
    changed = differing(plain.tracks[0], looped.tracks[0])
    assert min(changed) > 5 and max(changed) == plain.tracks[0].shape[2] - 1
    audio = {"ltx2": vaes.ltx_sound, "minimax": vaes.minimax_sound}.get(name, lambda: None)()
    saved = node(video.DecodeLong, samples=looped.latent, vae=loaded(name)[2], fps=FPS.get(name, 16), audio_vae=audio)
    with av.open(saved.get_stream_source()) as container:
        assert container.streams.video[0].frames == looped.frames - 1
    a, b = (
        make(name, f"0s: {first} --picture 1\n5s: an owl --cut", loop=True).tracks[0] for first in ("a fox", "dawn")
    )
    assert a.shape[2] - 2 in differing(a, b)  # though both start on one picture, and a cut lies between


@pytest.mark.parametrize(
    "name, flag", [("wan22_i2v", ""), ("wan_5b", ""), ("wan", " --picture 1"), ("minimax", " --picture 1")]
)
def test_a_loop_of_one_window_leads_to_its_start_picture(name, flag):
    plain, looped = (make(name, f"0s-1.5s: a fox{flag}", loop=loop) for loop in (False, True))
    assert len(looped.calls) == 2 and not looped.equals(plain)


@every
def test_a_range_is_that_part_of_the_film(name):
    text = "0s: a fox\n6s: an owl --cut\n12s: a branch"
    whole, part = make(name, text), film(name, text, only="8s-10s")
    count, fps = part.tracks[0].shape[2], FPS.get(name, 16)
    start = next(
        i for i in range(whole.tracks[0].shape[2]) if torch.equal(whole.tracks[0][:, :, i], part.tracks[0][:, :, 0])
    )
    assert torch.equal(whole.tracks[0][:, :, start : start + count - 4], part.tracks[0][:, :, :-4])
    assert 2 <= seconds_of(name, count, fps) < 3.5 and abs(seconds_of(name, start + 1, fps) - 8) < 0.8
    assert torch.equal(tracks(node(takes.LoadTake, model=loaded(name)[0], take=names()[0]))[0], part.tracks[0])
    later = film(name, text)
    assert later.equals(whole) and len(part.calls) <= 6 and len(later.calls) == len(whole.calls) - len(part.calls) + 1


@every
def test_a_draft_is_refined_with_its_cuts(name):
    text = "0s: a fox\n4s: an owl --cut\n8s: a branch --picture 1"
    draft = make(name, text)
    refined = make(name, text, latent=draft.latent, denoise=0.05, steps=1, length=0)
    assert refined.latent[CUTS].keys() == draft.latent[CUTS].keys()
    assert 0 < (refined.tracks[0] - draft.tracks[0]).std() < 0.6 * draft.tracks[0].std()


def test_a_script_can_count_from_the_end_of_a_clip(caplog):
    model, clip, _ = loaded("wan")
    start, empty = {"samples": torch.randn(1, 16, 17, 4, 4)}, torch.zeros(1, 16, 41, 4, 4)

    def extended(script, **settings):
        return sample(model, empty, stock(story.Story, model, clip, script)[1], start_latent=start, cfg=1.0, **settings)

    extended("0s: a fox\n3s: an owl")
    assert "Line 1 (0s: a fox) ends inside the given clip" in caplog.text
    caplog.clear()
    assert torch.equal(extended("0s: a fox\n3s: an owl", script_follows_clip=True), extended("0s: a fox\n113f: an owl"))
    assert "given clip" not in caplog.text


def test_an_image_to_video_model_stages_a_cut_that_has_no_picture():
    """A hidden window goes from the start picture, under the new prompt alone. The shot starts on its last frame."""
    calls = make("wan22_i2v", "0s: a fox\n3s-6s: an owl --cut", steps=1).calls
    first, hidden, shown = (call["c"]["c_concat"][:, :, 0] for call in calls)
    assert torch.allclose(hidden, first, atol=1e-4) and not torch.allclose(shown, first, atol=0.1)
    with pytest.raises(ValueError, match="Give each --cut a --picture"):
        make("wan22_i2v", "0s: a fox\n3s: an owl --cut", vae=None)


def test_mistakes_are_named_before_any_sampling():
    done = make("wan", "a fox").latent

    def redo(ranges):
        return make("wan", "a fox", latent=node(takes.Redo, samples=done, ranges=ranges))

    model, clip, _ = loaded("wan")
    model, flagged, *_ = stock(story.Story, model, clip, "0s: a fox\n2s: an owl --cut")
    for attempt, fix in [
        (lambda: redo("4-8"), "ranges.*not a range"),
        (lambda: redo("4s"), "ranges.*not a range"),
        (lambda: redo("3s-1s"), "Swap"),
        (lambda: redo(" "), "ranges is empty"),
        (lambda: redo("9s-12s"), "Redo starts at 9s, but the video ends at 5.00s"),
        (lambda: make("wan", "0s: a fox\n2s: an owl --picture 4"), "Line 2 .*no picture 4"),
        (lambda: make("wan", "a fox --picture 1", vae=None), "sampler's vae"),
        (lambda: make("wan", "0s: a fox\n2s: an owl --cut\n2.1s: a fox --cut"), "Line 3 .*too close"),
        (lambda: make("wan", "0s-1s: a fox", loop=True), "Write --picture 1"),
        (lambda: make("wan", "a fox", only="1s-2s", loop=True), "Empty only"),
        (lambda: make("wan", "a fox", script_follows_clip=True), "no clip to follow"),
        (lambda: ksample(model, torch.zeros(1, 16, 20, 4, 4), flagged), "Line 2 .*Use the Long Sampler"),
        (lambda: sample(model, torch.zeros(1, 16, 20, 4, 4), flagged, preset="fifo"), "cannot carry a script's --cut"),
    ]:
        with pytest.raises(ValueError, match=fix):
            attempt()
    assert sample(model, torch.zeros(1, 16, 20, 4, 4), flagged).isfinite().all()


def test_a_second_stage_keeps_a_loop_and_refuses_an_excerpt():
    script = "0s: a fox\n4s-8s: an owl"
    refined = film("ltx2", script, film("ltx2", script, loop=True).latent, denoise=0.4, length=0)
    assert refined.latent[LOOP] and LOOP not in film("ltx2", script, film("ltx2", script).latent, denoise=0.4).latent
    with pytest.raises(ValueError, match="Empty only on the sampler before"):
        film("ltx2", script, film("ltx2", script, only="5s-7s").latent, denoise=0.4, length=0)


def test_an_upscaled_draft_is_refined_with_the_drafts_picture():
    draft = film("wan22_i2v", "0s-6s: a fox").latent
    larger = draft | {"samples": draft["samples"].repeat_interleave(2, -1).repeat_interleave(2, -2)}
    assert film("wan22_i2v", "0s-6s: a fox", larger, denoise=0.4, length=0).tracks[0].shape == larger["samples"].shape


def test_a_start_latent_keeps_its_cuts():
    (model, clip, _), first = loaded("wan"), film("wan", "0s: a fox\n2s-5s: an owl --cut").latent
    text = clip.encode_from_tokens_scheduled(clip.tokenize("an owl"))
    inputs = {"model": model, "positive": text, "negative": text, "latent_image": {"samples": first["samples"] * 0}}
    longer = node(samplers.QueueSampler, **inputs, start_latent=first, seed=0, steps=1, length=129, window=49)
    assert longer[CUTS].keys() == first[CUTS].keys() and all(
        map(torch.equal, longer[CUTS].values(), first[CUTS].values())
    )
