import json
from fractions import Fraction
from types import SimpleNamespace

import av
import pytest
import torch
import transformers
from comfy_api.latest import InputImpl, Types
from comfyui_tiara.benchmarks import literal
from comfyui_tiara.benchmarks.host import node
from comfyui_tiara.benchmarks.stories import Story
from comfyui_tiara.nodes import measures
from comfyui_tiara.tiara.attention.grid import Grid
from comfyui_tiara.tiara.attention.maps import AttentionMaps
from comfyui_tiara.tiara.attention.motion import Reweighting
from comfyui_tiara.tiara.host.patching import inspector
from comfyui_tiara.tiara.metrics import networks, plots
from drive import blend, tiara
from tiny import CASES
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch.nn.functional import cosine_similarity, interpolate


def clip(seed=0, frames=11):
    return (Story.draw(seed, frames).render().movedim(0, -1) * 127.5 + 127.5).round()[:, :48] / 255


def at_rate(images, fps):
    return InputImpl.VideoFromComponents(Types.VideoComponents(images, Fraction(fps)))


def shown(kind):
    return type("InGraph", (kind,), {"hidden": SimpleNamespace(prompt=None, extra_pnginfo=None)})


def measure(**inputs):
    return json.loads(node(shown(measures.Measure), **inputs))


def consistency(features):
    pairs = [(features[t], other) for t in range(1, len(features)) for other in (features[t - 1], features[0])]
    return 100 * sum(max(0, float(cosine_similarity(a, b, 0))) for a, b in pairs) / len(pairs)


def normalised(images, statistics):
    return (images - torch.tensor(statistics[0]).view(3, 1, 1)) / torch.tensor(statistics[1]).view(3, 1, 1)


def test_images_and_videos_agree_and_nothing_is_downloaded(tmp_path, monkeypatch):
    monkeypatch.setattr(networks, "_load", None)
    images = clip(frames=32)
    video = at_rate(images, 16)
    video.save_to(str(tmp_path / "a.mp4"))
    file = InputImpl.VideoFromFile(str(tmp_path / "a.mp4"))
    found = measure(images=images, second_video=video)
    assert found.pop("second") == found
    assert found["motion"] == pytest.approx(Story.draw(0, 11).scenes[0].speed, abs=0.25)
    assert set(found["stand_ins"]) == {"motion", "motion_smoothness", "warping_error"}
    assert len(found["not_measured"]) == 5
    for each in (file, file.as_trimmed(0.5, 1.0)):
        streamed, whole = measure(video=each), measure(images=each.get_components().images)
        assert streamed["frames"] == whole["frames"]
        assert streamed["temporal_flickering"] == pytest.approx(whole["temporal_flickering"], abs=0.1)


def test_subject_consistency_with_trained_weights():
    name, images = "facebook/dinov2-small", torch.cat([clip(0, 5), clip(3, 5)])
    found = measure(images=images, second_images=clip(0, 3), subject_model=name)
    pixels = normalised(interpolate(images.movedim(-1, 1), (224, 298), mode="bilinear"), networks.IMAGENET)
    features = transformers.AutoModel.from_pretrained(name)(pixels).pooler_output
    assert found["subject_consistency"] == pytest.approx(consistency(features), abs=0.01)
    assert found["subject_consistency"] < found["second"]["subject_consistency"] - 3
    assert name in found["stand_ins"]["subject_consistency"]


@pytest.fixture
def tiny_clip(tmp_path):
    words = Tokenizer(models.WordLevel({word: i for i, word in enumerate("? Good Bad red blue </s>".split())}, "?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 5)])
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(tmp_path)
    small = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    text, vision = small | {"vocab_size": 6, "bos_token_id": 0, "eos_token_id": 5}, small | {"image_size": 96}
    transformers.CLIPModel(transformers.CLIPConfig(text_config=text, vision_config=vision)).save_pretrained(tmp_path)
    return str(tmp_path)


def test_clip_measures_against_the_librarys_own_forward(tiny_clip):
    images, model = torch.cat([clip(0, 5), clip(3, 6)]), transformers.CLIPModel.from_pretrained(tiny_clip)
    found = measure(images=images, clip_model=f' "{tiny_clip}" ', script="0f-3f: red\n6f: blue")
    ids, pixels = torch.tensor([[3, 5], [4, 5]]), images.movedim(-1, 1)
    squashed = model(ids, normalised(interpolate(pixels, 96, mode="bilinear"), networks.CLIP))
    cropped = normalised(interpolate(pixels, (96, 128), mode="bicubic").clamp(0, 1)[..., 16:112], networks.CLIP)
    cropped = model(torch.tensor([[1, 0, 0, 5], [2, 0, 0, 5]]), cropped)
    each = squashed.image_embeds
    expected = {
        "background_consistency": consistency(cropped.image_embeds),
        "clip_temp": 100 * cosine_similarity(each[1:], each[:-1]).mean(),
        "clip_score": 100 * cosine_similarity(each, squashed.text_embeds[[0] * 5 + [1] * 6]).mean(),
        "imaging_quality": 100 * (100 * cropped.image_embeds @ cropped.text_embeds.T).softmax(1)[:, 0].mean(),
    }
    assert {name: found[name] for name in expected} == pytest.approx(
        {name: float(x) for name, x in expected.items()}, abs=0.01
    )
    assert expected.keys() < found["stand_ins"].keys()


@pytest.mark.parametrize("script", ["0s-0.5s: red\n0.75s: blue", "0f-4f: red\n6f: blue"])
def test_each_clip_reads_the_script_at_its_own_rate(tiny_clip, script, caplog):
    """The second clip is the first with each frame three times, so their frames meet the same prompts."""
    images = torch.cat([clip(0, 5), clip(3, 6)])
    slow, fast = at_rate(images, 8), at_rate(images.repeat_interleave(3, 0), 24)
    found = measure(video=slow, second_video=fast, clip_model=tiny_clip, script=script)
    assert found["clip_score"] == pytest.approx(found["second"]["clip_score"], abs=1e-3)
    assert "8 and 24 fps" in caplog.text
    caplog.clear()
    beside = measure(images=images, second_video=slow, clip_model=tiny_clip, script=script)
    assert beside["clip_score"] == found["clip_score"] and "fps" not in caplog.text
    alone = measure(images=images, clip_model=tiny_clip, script=script)
    is_in_seconds = script.startswith("0s")
    assert (abs(alone["clip_score"] - found["clip_score"]) > 0.1) == is_in_seconds == ("16 fps" in caplog.text)


def test_two_sizes_are_shown(caplog):
    found = measure(images=clip(), second_images=clip()[:, :32, :40])
    assert [(each["width"], each["height"]) for each in (found, found["second"])] == [(64, 48), (40, 32)]
    assert "64 × 48 and 40 × 32" in caplog.text


@pytest.mark.filterwarnings("error:Glyph")
def test_a_title_that_no_font_has_is_replaced(caplog):
    measure(images=clip(frames=3), title="mine \U000e0fff")
    assert 'the plot says "first"' in caplog.text


@pytest.mark.parametrize("index", ["in front", "at the end"])
@pytest.mark.parametrize("cut", ["between frames", "within a frame", "at the start"])
def test_a_file_that_is_cut_short_is_named(tmp_path, index, cut):
    path, options = tmp_path / "short.mp4", {"movflags": "faststart"} if index == "in front" else {}
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("h264", 16, width=64, height=48)
        for picture in (clip(frames=48) * 255).byte().contiguous().numpy():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())
    assert measure(video=InputImpl.VideoFromFile(str(path)))["frames"] == 48
    with av.open(str(path)) as container:
        middle = list(container.demux())[24].pos
    path.write_bytes(path.read_bytes()[: {"between frames": middle, "within a frame": middle + 7}.get(cut, 0)])
    with pytest.raises(ValueError, match="short.mp4 cannot be read to its end.*cut short"):
        measure(video=InputImpl.VideoFromFile(str(path)))


def test_mistakes_are_named(tiny_clip, tmp_path):
    (tmp_path / "empty").mkdir()
    for inputs, named in (
        ({"images": None}, "no clip"),
        ({"video": object()}, "only one"),
        ({"script": "a fox"}, "clip_model"),
        ({"images": clip() * torch.nan}, "not numbers"),
        ({"subject_model": tiny_clip}, "is a clip model.*DINO"),
        ({"clip_model": str(tmp_path / "empty")}, "could not be loaded.*CLIP"),
    ):
        with pytest.raises(ValueError, match=named):
            measure(**{"images": clip()} | inputs)


def test_the_survey_is_the_literal_map():
    q, k = torch.randn(2, 1, 3, 2 + 8 * 6, 16)
    plain, reweighted = AttentionMaps(4, 6), AttentionMaps(4, 6)
    plain.add(q, k, Grid(8, 6, 2), Reweighting(), False)
    reweighted.add(q, k, Grid(8, 6, 2), Reweighting(), True)
    spots = [(q[0, :, 2 + spot :: 6], k[0, :, 2 + spot :: 6]) for spot in range(6)]
    before = torch.stack([(a @ b.mT / 4).softmax(-1) for a, b in spots])
    after = torch.stack([literal.temporal(a[None], b[None], torch.eye(8).expand(1, 3, 8, 8))[0] for a, b in spots])
    for found, maps in ((plain, before), (reweighted, after)):
        assert torch.allclose(found.maps[0], maps.mean((0, 1)).float(), atol=1e-5)
        assert torch.allclose(
            found.intensities[0][::2, ::2].flatten(), literal.intensity(maps).mean((1, 2)).float(), atol=1e-4
        )


@pytest.mark.parametrize("name", CASES)
def test_the_inspector_sees_tiara_in_every_family(name):
    case = CASES[name]
    latent = {"samples": case.latent()}
    if latent["samples"].is_nested:
        with pytest.raises(ValueError, match="without sound"):
            inspector.with_and_without(case.model, case.prompt(1), latent, 81, 0.5, -1)
        return
    diagonals = []
    for alpha in (1.0, 6.0):
        model = tiara(case.model, alpha=alpha, corner_strength=0.0)
        _, maps = inspector.with_and_without(model, case.prompt(1), latent, 81, 0.5, -1)
        diagonals += [float(each.means()[0].diagonal().mean()) for each in maps]
    assert diagonals[0] == diagonals[2] > diagonals[1] > diagonals[3]


def test_the_inspector_shows_tiara_of_no_strength(monkeypatch, caplog):
    case, drawn = CASES["wan"], []
    monkeypatch.setattr(plots, "attention", lambda *parts: drawn.append(parts) or torch.zeros(1, 8, 8, 3))
    story = blend([case.prompt(1), case.prompt(2)], [0, 40], 8)
    for model in (tiara(case.model, alpha=0, corner_strength=0), case.model):
        inputs = {"model": model, "positive": story, "latent": {"samples": case.latent(12)}, "window": 21}
        node(shown(measures.AttentionInspector), **inputs)
    (title, maps, intensities), (usual, changed, _) = drawn
    assert title.startswith("alpha 0, corners 0") and not usual.startswith("alpha 0")
    assert torch.allclose(*maps, atol=1e-5) and torch.allclose(*intensities, atol=1e-4)
    assert not torch.allclose(*changed, atol=1e-2)
    assert "[TiARA]" not in caplog.text  # the second prompt lies past the window, and that is no mistake


def test_the_inspector_plots_and_names_mistakes():
    case = CASES["wan"]
    inputs = {"model": case.model, "positive": case.prompt(1), "latent": {"samples": case.latent()}}
    assert node(shown(measures.AttentionInspector), **inputs).std() > 0.1
    for change, named in (
        ({"latent": {"samples": case.latent() * 0}}, "finished"),
        ({"window": 2}, "longer"),
        ({"layer": 50}, "layer 50"),
        ({"model": tiara(case.model, end_percent=0.2)}, "off at this percent"),
    ):
        with pytest.raises(ValueError, match=named):
            node(measures.AttentionInspector, **inputs | change)
