"""Decode Long among the host's cache and its order of execution."""

import av
import pytest

MOST_RUNS = 4


def decoding(colour, prefix="clip"):
    nodes = {
        "demo": ("TiARA_DemoModel", {"weights": "shared"}),
        "frames": ("EmptyImage", {"width": 64, "height": 64, "batch_size": 5, "color": colour}),
        "latent": ("VAEEncode", {"pixels": ["frames", 0], "vae": ["demo", 2]}),
        "decode": ("TiARA_DecodeLong", {"samples": ["latent", 0], "vae": ["demo", 2], "fps": 16, "crf": 16}),
        "save": ("SaveVideo", {"video": ["decode", 0], "filename_prefix": prefix, "format": "auto", "codec": "auto"}),
    }
    return {name: {"class_type": kind, "inputs": inputs} for name, (kind, inputs) in nodes.items()}


def test_temp_holds_a_few_runs_and_no_cached_video_loses_its_file(server):
    def copies():
        return set((server.output.parent / "temp").glob("tiara_*.mp4"))

    for colour in range(2 * MOST_RUNS):
        server.run(decoding(colour))
        assert 0 < len(copies()) <= MOST_RUNS
    for colour in reversed(range(2 * MOST_RUNS)):  # the host still holds each of these outputs
        assert server.video(server.run(decoding(colour, "again"))).stat().st_size
    made = []
    for prefix in ("first", "second", "third", "fourth"):
        before = copies()
        server.run(decoding(0, prefix))
        made += copies() - before
    assert len(made) <= 1


def test_a_sound_track_is_still_brought(server):
    graph = decoding(0)
    graph["sound"] = {"class_type": "EmptyAudio", "inputs": {"duration": 1, "sample_rate": 44100, "channels": 2}}
    graph["decode"]["inputs"]["audio"] = ["sound", 0]
    with av.open(str(server.video(server.run(graph)))) as container:
        assert container.streams.audio


@pytest.mark.parametrize("sampler", ["TiARA_QueueSampler", "TiARA_HistorySampler"])
@pytest.mark.parametrize("is_direct", [True, False])
def test_a_wrong_vae_is_named_before_sampling(server, sampler, is_direct):
    graph = decoding(0)
    prompts = {"model": ["demo", 0], "positive": ["text", 0], "negative": ["text", 0], "latent_image": ["empty", 0]}
    plan = {"preset": "default"} if "Queue" in sampler else {"scheme": "vanilla", "history_scale": 1}
    nodes = {
        "text": ("CLIPTextEncode", {"clip": ["demo", 1], "text": "a ball"}),
        "empty": ("EmptyHunyuanLatentVideo", {"width": 64, "height": 64, "length": 33, "batch_size": 1}),
        "sampler": (sampler, prompts | plan | {"seed": int(is_direct), "steps": 1, "cfg": 1, "window": 29}),
        "latent": ("TrimVideoLatent", {"samples": ["sampler", 0], "trim_amount": 1}),
        "other": ("VAELoader", {"vae_name": "pixel_space"}),
    }
    graph |= {name: {"class_type": kind, "inputs": inputs} for name, (kind, inputs) in nodes.items()}
    inputs = graph["decode"]["inputs"]
    inputs |= {"vae": ["other", 0], "samples": ["sampler" if is_direct else "latent", 0]}
    with pytest.raises(RuntimeError, match=f"{sampler}: Decode Long's VAE does not fit"):
        server.run(graph)
    inputs["vae"] = ["demo", 2]
    if is_direct:
        with pytest.raises(RuntimeError, match=f"{sampler}: .*audio_vae is connected, but this latent has no sound"):
            server.run(graph | {"decode": graph["decode"] | {"inputs": inputs | {"audio_vae": ["other", 0]}}})
    assert server.video(server.run(graph)).stat().st_size
