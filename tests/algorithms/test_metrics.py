import tracemalloc
from itertools import combinations

import cv2
import numpy as np
import pytest
import torch
from comfyui_tiara.tiara.metrics import flow, plots
from comfyui_tiara.tiara.metrics.measure import measure
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.font_manager import fontManager
from matplotlib.text import Text


def texture(height=96, width=128, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (max(1, height // 8), max(1, width // 8), 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def pan(speed, frames=9, height=96, width=128, axis=1):
    whole = texture(height + 100, width + 100)
    return [np.roll(whole, -speed * frame, axis)[:height, :width].copy() for frame in range(frames)]


def test_a_frozen_video_wins_everything_but_motion():
    assert measure(pan(0)).means == pytest.approx(
        {"temporal_flickering": 100, "motion_smoothness": 100, "warping_error": 0, "motion": 0}, abs=1e-3
    )


@pytest.mark.parametrize("height, width", [(64, 64), (96, 128), (480, 832), (1280, 720)])
@pytest.mark.parametrize("speed, axis", [(2, 0), (3, 1)])
def test_motion_is_in_pixels_of_the_video(height, width, speed, axis):
    found = measure(pan(speed, 3, height, width, axis)).means
    assert found["motion"] == pytest.approx(speed, rel=0.15)
    assert found["motion_smoothness"] > 98.5 > found["temporal_flickering"] and found["warping_error"] < 2e-3


def test_motion_is_that_of_the_fastest_twentieth():
    frames = [texture(128, 128) for _ in range(5)]
    for index, frame in enumerate(frames):
        frame[40:88, 20 + 3 * index :][:, :48] = texture(48, 48, 1)
    assert measure(frames).means["motion"] == pytest.approx(3, rel=0.15)


def test_flicker_is_literal_and_shows_where_it_happens():
    frames = pan(1, 90)
    frames[60] = frames[60] // 2
    smooth, broken = measure(pan(1, 90)), measure(frames)
    literal = 100 * (1 - np.abs(np.diff(np.stack(frames).astype(float), axis=0)).mean() / 255)
    assert broken.means["temporal_flickering"] == pytest.approx(literal)
    assert broken.means["warping_error"] > 5 * smooth.means["warping_error"]
    assert broken.means["motion_smoothness"] < smooth.means["motion_smoothness"] - 0.2
    high = broken.spectrum[-4:].mean(0)
    assert abs(high.argmax() + 15.5 - 60) < 2 and high.max() > smooth.spectrum[-4:].max() + 10


def test_the_spectrum_finds_a_known_frequency():
    frames = [np.full((16, 16, 3), 128 + 100 * np.sin(2 * np.pi * frame / 4), np.uint8) for frame in range(40)]
    assert set(measure(frames).spectrum.argmax(0)) == {8}  # a quarter of a cycle for each frame


def test_warping_error_against_a_loop_over_pixels():
    rng = np.random.default_rng(0)
    first, second = rng.random((2, 9, 12, 3), np.float32)
    forward, backward = np.tile(np.float32([2, 1]), (9, 12, 1)), np.tile(np.float32([-2, -1]), (9, 12, 1))
    forward[2:4, 3:6], backward[6:, 8:] = (0, 0), (3, 0)
    errors = []
    for y, x in np.ndindex(9, 12):
        f = forward[y, x]
        to = min(8, y + int(f[1])), min(11, x + int(f[0]))
        b, slopes = backward[to], np.stack([forward[min(8, y + 1), x] - f, forward[y, min(11, x + 1)] - f])
        if (f + b) @ (f + b) <= 0.01 * (f @ f + b @ b) + 0.5 and (slopes**2).sum() <= 0.01 * f @ f + 0.002:
            errors.append(((first[y, x] - second[to]) ** 2).sum())
    assert 30 < len(errors) < 90
    assert flow.warping_error(first, second, forward, backward) == pytest.approx(np.mean(errors), rel=1e-5)


def test_frames_are_not_kept():
    picture, peaks = texture(), []
    for count in (50, 400):
        tracemalloc.start()
        measure(np.roll(picture, frame, 1) for frame in range(count))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 0.03 * 350 * picture.nbytes


@pytest.mark.parametrize("height, width, frames", [(1, 1, 2), (7, 301, 3), (600, 9, 4)])
def test_odd_clips_are_measured_and_plotted(height, width, frames):
    report = measure(texture(height, width, seed) for seed in range(frames))
    assert np.isfinite(list(report.means.values())).all()
    assert ("motion_smoothness" in report.summary()["not_measured"]) == (frames == 2)
    assert plots.over_time([(r"$5 \frac{ $", report), ("", measure(pan(1)))]).std() > 0.05


@pytest.fixture
def chinese_font(tmp_path, monkeypatch):
    """Installs a font with one letter, which is a triangle."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0)), pen.lineTo((500, 800)), pen.lineTo((1000, 0)), pen.closePath()
    font, names = FontBuilder(1000), [".notdef", "fox"]
    font.setupGlyphOrder(names)
    font.setupCharacterMap({ord("狐"): "fox"})
    font.setupGlyf(dict.fromkeys(names, pen.glyph()))
    font.setupHorizontalMetrics(dict.fromkeys(names, (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "A Fox", "styleName": "Regular"})
    font.setupOS2(), font.setupPost(), font.save(tmp_path / "fox.ttf")
    monkeypatch.setattr(fontManager, "ttflist", list(fontManager.ttflist))
    fontManager.addfont(tmp_path / "fox.ttf")


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize(
    "title",
    ["with and without a rather long name " * 9, "W" * 90, "Café " + "狐" * 70],
    ids=["words", "wide", "Chinese"],
)
def test_titles_have_their_letters_and_cover_nothing(title, chinese_font):
    figure = plots.over_time_figure([(title, measure(pan(1, 3)))] * 2)
    FigureCanvasAgg(figure).draw()
    labels = [label for label in figure.findobj(Text) if label.get_text() and label.get_figure() and label.axes]
    titles = [label for label in labels if label.get_text().startswith(title[:6])]
    assert len(titles) == 2 and all(label.get_text().endswith("…") for label in titles)
    for first, second in combinations([label.get_window_extent() for label in labels], 2):
        assert not first.overlaps(second) and figure.bbox.contains(first.x1, first.y1)
    assert {"higher is better", "lower is better"} < {label.get_text() for label in figure.findobj(Text)}


def test_attention_has_one_scale_in_every_run():
    even, intensity = torch.full((6, 6), 1 / 6), torch.full((4, 4), 0.3)
    mild, sharp = (
        plots.attention("", [even, other], [intensity, intensity * gain])
        for other, gain in ((even, 1), (torch.eye(6), 3))
    )
    left = mild.shape[2] * 2 // 5
    assert torch.equal(mild[:, :, :left], sharp[:, :, :left]) and not torch.equal(mild, sharp)


@pytest.mark.parametrize("frames", [0, 1])
def test_one_picture_is_refused(frames):
    with pytest.raises(ValueError, match="fewer than two"):
        measure(pan(1, frames))
