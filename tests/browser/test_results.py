"""Plots and errors, as a person meets them after Run."""

from io import BytesIO

import numpy as np
import pytest
from comfyui_tiara.tiara.metrics.lettering import families_for
from comfyui_tiara.tools.sandbox import ROOT
from PIL import Image
from playwright.sync_api import expect
from stories import film_graph

INSPECTOR, MEASURE, EMPTY = "TiARA_AttentionInspector", "TiARA_Measure", "EmptyHunyuanLatentVideo"


def plot_on(editor, kind):
    """Runs a node with the play button above it, and reads the picture that it then shows."""
    page, key = editor.page, editor.on(kind, "return String(node.id)")
    editor.select(kind)
    job = editor.queue(page.get_by_test_id("selection-toolbox").get_by_role("button", name="Execute to selected"))
    name = editor.server.wait(job)[key]["images"][0]["filename"]
    shown = "([key, name]) => app.graph.getNodeById(key).imgs?.find(({ src }) => src.includes(name))?.src"
    source = page.wait_for_function(shown, arg=[key, name]).json_value()
    return np.array(Image.open(BytesIO(page.request.get(source).body())).convert("RGB")).astype(int)


def stretches(marks):
    edges = np.flatnonzero(np.diff(marks, prepend=False, append=False))
    return [slice(*pair) for pair in edges.reshape(-1, 2)]


def coloured(plot):
    return np.ptp(plot, axis=2) > 30


def maps_and_scale(plot):
    """The first row's three coloured boxes, at one size."""
    row = plot[stretches(coloured(plot).any(1))[0]]
    boxes = (row[:, columns] for columns in stretches(coloured(row).any(0)))
    return [np.array(Image.fromarray(box.astype("uint8")).resize((32, 32))).astype(int) for box in boxes]


def test_the_inspector_in_its_template_draws_the_settings_in_force_on_one_scale(editor):
    editor.load(ROOT / "workflows" / "demo_with_and_without.json")
    editor.enter("TiARA_QueueSampler", steps=2)
    without, with_tiara, scale = maps_and_scale(plot_on(editor, INSPECTOR))
    editor.screenshot("inspector")
    assert abs(without - with_tiara).mean() > 5
    assert not editor.on(INSPECTOR, "return widget('$$node-text-preview')?.value")

    editor.enter("TiARA_Attention", alpha=0, corner_strength=0)
    plain, at_zero, same_scale = maps_and_scale(plot_on(editor, INSPECTOR))
    assert abs(plain - at_zero).mean() < 1 and abs(scale - same_scale).mean() < 1


def test_measure_keeps_long_and_chinese_titles_readable(editor):
    graph = film_graph("0s-1s: a red ball moves up", steps=1)
    graph["9"] = {"class_type": MEASURE, "inputs": {"video": ["5", 0], "second_video": ["5", 0]}}
    editor.build(graph, {"9": [300, 50]})
    editor.enter(MEASURE, title="a red ball that goes up and up, " * 8, second_title="红色的球")
    plot = plot_on(editor, MEASURE)
    editor.screenshot("measure")
    first_score = stretches((plot.max(2) < 60).any(1))[0]
    titles = coloured(plot[: first_score.start])
    assert not coloured(plot[first_score]).any()
    assert len(stretches(titles.any(1))) == 3  # two lines, and the size
    blue = titles & (plot[: first_score.start, :, 2] > plot[: first_score.start, :, 0])
    assert np.flatnonzero(blue.any(0)).max() < np.flatnonzero((titles & ~blue).any(0)).min()

    if families_for("红色的球蓝方块"):
        editor.enter(MEASURE, second_title="蓝色方块")  # boxes in place of letters would look the same
        assert not np.array_equal(plot_on(editor, MEASURE), plot)
    else:
        expect(editor.page.get_by_text('so the plot says "second"')).to_be_visible()


def refusal(editor, name, *texts):
    page = editor.page
    with pytest.raises(RuntimeError, match="TiARA_QueueSampler"):
        editor.run()
    page.get_by_test_id("error-overlay-see-errors").click()
    editor.screenshot(name)
    for text in texts:
        expect(page.get_by_test_id("properties-panel")).to_contain_text(text)
    editor.set("Comfy.RightSidePanel.IsOpen", False)


def test_an_error_names_the_users_node_and_its_fix_works(editor):
    graph = film_graph("0s-2s: a ball", steps=1, model=["6", 0])
    graph["6"] = {"class_type": "TiARA_RandomizedBlending", "inputs": {"model": ["2", 0], "window": 29, "overlap": 8}}
    editor.build(graph, {"6": [0, 0], "4": [400, 0]})
    refusal(editor, "error", "The Queue Sampler makes its own windows. Remove the Randomized Blending node")
    editor.select("TiARA_RandomizedBlending")
    editor.page.keyboard.press("Control+b")
    assert editor.server.video(editor.run()).is_file()


def test_errors_of_a_start_clip_give_both_sizes(editor):
    graph = film_graph("0s-2s: a ball", steps=1, start_latent=["7", 0])
    graph["6"] = {"class_type": "EmptyImage", "inputs": {"width": 96, "height": 64, "batch_size": 5, "color": 255}}
    graph["7"] = {"class_type": "VAEEncode", "inputs": {"pixels": ["6", 0], "vae": ["1", 2]}}
    editor.build(graph, {"6": [0, 0], "4": [400, 0]})
    refusal(editor, "sizes", "start_latent (96 × 64) and latent_image (64 × 64) differ in size")
    editor.enter("EmptyImage", width=64)
    assert editor.server.video(editor.run()).is_file()

    graph["6"]["inputs"]["width"] = 64
    graph["4"]["inputs"] |= {"latent_image": ["7", 0], "start_latent": ["3", 0], "length": 0}
    editor.build(graph, {"4": [400, 0]})
    refusal(editor, "swapped", "start_latent (29 frames) already fills the video (5)", "swap the two")
