"""Make long on ComfyUI's official templates. `python tools/run.py templates` runs them all."""

import re
from pathlib import Path

import proof
import pytest
from making_long import SAMPLER, SAMPLER_OR_SUBGRAPH, Refused, click_make_long, make_long, open_official, undo
from official import NAMES

MOST_USED = NAMES[:10]
# With those, one of each kind of model and of each way to continue
OTHERS = """
video_ltx2_3_flf2v video_ltx2_canny_to_video ltxv_image_to_video video_wan2_2_14B_flf2v video_wan2_2_5B_ti2v
image_to_video_wan video_bernini_r_video_editing video_wan_vace_14B_v2v video_wan_vace_flf2v video_wan2_2_14B_s2v
video_humo video_wan2_2_14B_fun_control video_wan2_2_14B_fun_camera video_hunyuan_video_1.5_720p_i2v
hunyuan_video_text_to_video video_kandinsky5_i2v utility_void_video_inpainting txt_to_image_to_video
""".split()
REFUSED = {
    "video_wan2_1_infinitetalk": "WanInfiniteTalkToVideo",
    "video_causal_forcing_i2v": "Sampler AR Video",
    "video_wan_dancer": "WanDancerVideo",
}
MANUAL = (Path(__file__).parents[2] / "docs" / "models.md").read_text("utf-8")

ON_NODES_2 = {"video_minimax_h3_r2v", "video_wan2_2_14B_i2v"}
FROM_INSIDE = {"video_ltx2_3_i2v", "video_wan2_2_14B_i2v"}


def is_in_the_manual(name, cells):
    return re.search(rf"^\| {re.escape(name)} \| [\d,]+ \| {' . '.join(cells)} \|$", MANUAL, re.M)


def test_the_list_of_templates_is_in_order_of_use():
    usage = proof.usage()
    assert sorted(NAMES, key=usage.get, reverse=True)[:10] == MOST_USED


@pytest.mark.parametrize("name", MOST_USED)
def test_a_click_makes_it_long_and_one_undo_brings_it_back(editor, name):
    page = editor.page
    editor.set("Comfy.VueNodes.Enabled", name in ON_NODES_2)
    open_official(editor, name)
    stock = editor.graph()
    if name in FROM_INSIDE:
        page.evaluate(
            "const host = app.graph.nodes.find((n) => n.subgraph); app.canvas.openSubgraph(host.subgraph, host)"
        )
        page.wait_for_timeout(500)
    assert "Made long" in click_make_long(editor, SAMPLER if name in FROM_INSIDE else SAMPLER_OR_SUBGRAPH)
    page.wait_for_function("app.canvas.visible_nodes.some((node) => node.type === 'TiARA_Story')")
    editor.screenshot(f"make_long_{name}")
    made = editor.graph()
    kinds = [node["class_type"] for node in made.values()]
    assert kinds.count("TiARA_Story") == kinds.count("TiARA_DecodeLong") == 1

    undo(editor)
    assert editor.graph() == stock
    editor.set("Comfy.VueNodes.Enabled", False)
    assert is_in_the_manual(name, proof.prove_graphs(editor.server, stock, made, name))


@pytest.mark.parametrize("name", OTHERS)
def test_three_windows_get_what_the_stock_graph_gives(editor, name):
    assert is_in_the_manual(name, proof.prove(editor, name))


@pytest.mark.parametrize("name", REFUSED)
def test_the_rest_are_refused_by_name(editor, name):
    open_official(editor, name)
    with pytest.raises(Refused, match=REFUSED[name]):
        make_long(editor)
    assert re.search(rf"^\| {name} \| [\d,]+ \| refused", MANUAL, re.M)
