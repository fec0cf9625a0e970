"""ComfyUI's official templates with our samplers in them. `python tools/run.py templates` runs them all."""

import re
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parent))
import proof  # noqa: E402

# One of each kind of model and of each way to continue, and all that differ among the ten most used
CHOSEN = """
video_minimax_h3_i2v video_minimax_h3_r2v video_ltx2_3_i2v video_ltx2_3_ia2v video_ltx2_3_flf2v video_ltx2_3_ic_lora
video_ltx2_canny_to_video template_ltx2_3_ic_lora_ingredients ltxv_image_to_video video_wan2_2_14B_i2v
video_wan2_2_14B_flf2v video_wan2_2_14B_t2v video_wan2_2_5B_ti2v image_to_video_wan text_to_video_wan
video_wan21_scail2_character_replacement video_bernini_r_video_editing video_wan_vace_14B_v2v video_wan_vace_flf2v
video_wan2_2_14B_s2v video_humo video_wan2_2_14B_fun_control video_wan2_2_5B_fun_inpaint video_wan2_2_14B_fun_camera
video_wan_ati video_hunyuan_video_1.5_720p_i2v video_capybara_v0_1_video_edit hunyuan_video_text_to_video
video_kandinsky5_i2v utility_void_video_inpainting txt_to_image_to_video
""".split()
REFUSED = {
    "video_wan2_1_infinitetalk": "audio_embeds",
    "video_causal_forcing_i2v": "CausalAR",
    "video_wan_dancer": "WanDancer",
}
MANUAL = (Path(__file__).parents[2] / "docs" / "models.md").read_text("utf-8")


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    with proof.bench(tmp_path_factory.mktemp("templates")) as opened:
        yield opened


@pytest.mark.parametrize("name", CHOSEN)
def test_three_windows_get_what_the_stock_graph_gives(editor, name):
    cells = proof.prove(editor, name)
    assert re.search(rf"^\| {re.escape(name)} \| [\d,]+ \| {' . '.join(cells)} \|$", MANUAL, re.M)


@pytest.mark.parametrize("name", REFUSED)
def test_the_rest_are_refused_by_name(editor, name):
    with pytest.raises(proof.Refused, match=REFUSED[name]):
        proof.prove(editor, name)
    assert re.search(rf"^\| {name} \| [\d,]+ \| refused", MANUAL, re.M)
