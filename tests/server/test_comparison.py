import json

import pytest
from comfyui_tiara.tools import comparison, variants
from comfyui_tiara.tools.client import Client
from comfyui_tiara.tools.sandbox import ROOT

FROZEN = ROOT / "tests" / "data" / "frozen" / "0.3.0"
STORY = "0f-16f: a ball moves left on grass at noon | 32f-48f: a ball moves up on sand at night"


def graph_of(server, name):
    return server.graph(ROOT / "workflows" / f"{name}.json")


def kinds(graph):
    return sorted(node["class_type"] for node in graph.values())


def table(server, tmp_path, graph, prompts, *options):
    (tmp_path / "graph.json").write_text(json.dumps(graph))
    (tmp_path / "prompts.txt").write_text(prompts, "utf-8-sig")
    chosen = comparison.options().parse_args([str(tmp_path / "graph.json"), str(tmp_path / "prompts.txt"), *options])
    lines = comparison.table(Client(server.url), chosen).splitlines()
    return {cells[0]: cells[1:] for cells in (line.strip("| ").split(" | ") for line in lines[:-2])}


@pytest.fixture
def demo(server):
    graph = graph_of(server, "demo_story")
    next(node for node in graph.values() if "steps" in node["inputs"])["inputs"]["steps"] = 4
    return graph


def test_table_1_for_our_workflow(server, tmp_path, demo):
    rows = table(server, tmp_path, demo, f"# mine\r\n\r\n{STORY}\r\n", "--seeds", "2")
    assert list(rows) == ["2 videos each", "---", "without our nodes", "our sampler alone", "with our nodes"]
    assert rows["2 videos each"] == ["TF", "MS\\*", "WE\\*", "motion\\*"]
    assert len({tuple(row) for row in rows.values()}) == 5 and "± 0.00" not in rows["with our nodes"][3]


def test_a_graph_that_was_made_long_is_measured_with_and_without_tiara(server, tmp_path):
    nodes = {
        "demo": ("TiARA_DemoModel", {}),
        "story": ("TiARA_Story", {"model": ["demo", 0], "clip": ["demo", 1], "script": "", "fps": 0}),
        "noise": ("RandomNoise", {"noise_seed": 0}),
        "guider": ("BasicGuider", {"model": ["story", 0], "conditioning": ["story", 1]}),
        "sampler": ("KSamplerSelect", {"sampler_name": "euler"}),
        "sigmas": ("BasicScheduler", {"model": ["demo", 0], "scheduler": "simple", "steps": 2, "denoise": 1}),
        "latent_image": ("EmptyHunyuanLatentVideo", {"width": 64, "height": 64, "length": 49, "batch_size": 1}),
        "long": (
            "TiARA_LongSampler",
            {name: [name, 0] for name in "noise guider sampler sigmas latent_image".split()} | {"window": 0},
        ),
        "decode": ("TiARA_DecodeLong", {"samples": ["long", 0], "vae": ["demo", 2], "fps": 16}),
        "save": ("SaveVideo", {"video": ["decode", 0], "filename_prefix": "a", "format": "auto", "codec": "auto"}),
    }
    graph = {name: {"class_type": kind, "inputs": inputs} for name, (kind, inputs) in nodes.items()}
    rows = table(server, tmp_path, graph, STORY)
    assert rows["without TiARA Attention"] != rows["with TiARA Attention"]
    assert table(server, tmp_path, variants.with_tiara(graph), STORY) == rows


def test_table_1_for_a_stock_workflow(server, tmp_path, demo):
    next(node for node in demo.values() if "length" in node["inputs"])["inputs"]["length"] = 29
    plain = variants.stock(demo, "a box")
    assert [kind for kind in kinds(plain) if "TiARA" in kind] == ["TiARA_DemoModel"]
    rows = table(server, tmp_path, plain, "a red ball moves left on grass at noon")
    assert rows["without our nodes"] != rows["with TiARA Attention"]
    with pytest.raises(ValueError, match="takes one prompt"):
        table(server, tmp_path, plain, STORY)


@pytest.mark.parametrize(
    "name", ["wan21_story", "wan21_llm_organize", "wan22_start_image", "hunyuan_story", "ltx_context_windows"]
)
def test_templates_have_a_stock_form_with_each_prompt(server, name):
    plain = variants.stock(variants.prompted(server.graph(FROZEN / f"{name}.workflow.json"), STORY, 3), STORY)
    assert {kind for kind in kinds(plain) if "TiARA" in kind} <= {
        "TiARA_PromptSplit",
        "TiARA_PromptOrganize",
        "TiARA_DecodeLong",
    }
    assert kinds(plain).count("CLIPTextEncode") == 3
    assert [
        node["inputs"]["split_conds_to_windows"] for node in plain.values() if "ContextWindows" in node["class_type"]
    ] == [True]


def test_mistakes_are_named_before_anything_runs(server, tmp_path, demo):
    for graph, prompts, named in (
        (demo, "# nothing", "nothing to run"),
        (demo, f"{STORY}\n48: a box", "48s or 48f"),
        (graph_of(server, "demo_fusion_and_refine"), STORY, "--baseline"),
        ({}, STORY, "must save one video"),
    ):
        with pytest.raises(ValueError, match=named):
            table(server, tmp_path, graph, prompts)
