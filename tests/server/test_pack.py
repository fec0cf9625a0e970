"""What a user gets beside the nodes: help, translations, templates, and the panels' answers."""

import json
import re
import urllib.request

import pytest
from comfyui_tiara.tools.client import widget_names
from comfyui_tiara.tools.sandbox import ROOT


@pytest.fixture(scope="module")
def ours(server):
    return {name: schema for name, schema in server.request("/object_info").items() if name.startswith("TiARA_")}


def test_every_node_has_help_aliases_and_a_translation(server, ours):
    chinese, templates = (
        server.request("/i18n")["zh"]["nodeDefs"],
        server.request("/workflow_templates")["comfyui_tiara"],
    )
    for name, schema in ours.items():
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"{server.url}/extensions/comfyui_tiara/docs/{name}.md"
        ) as reply:
            page = reply.read().decode()
        assert page.startswith(f"# {schema['display_name']}\n") and schema["search_aliases"]
        assert set(re.findall(r"`(\w+)`", page.rpartition("Example")[2])) <= set(templates)
        assert (
            chinese[name]["inputs"].keys()
            == {each for group in schema["input_order"].values() for each in group}
            - schema["input"].get("hidden", {}).keys()
        )
        assert list(chinese[name]["outputs"]) == [str(index) for index in range(len(schema["output"]))]
        assert "模型翻译" in chinese[name]["description"]


def test_every_output_has_a_tooltip(ours):
    assert not [name for name, schema in ours.items() if not all(schema["output_tooltips"])]


def test_templates_are_tidy_and_show_every_node(ours):
    seen = set()
    for path in (ROOT / "workflows").glob("*.json"):
        saved = json.loads(path.read_bytes())
        kinds = {node["type"] for node in saved["nodes"]}
        assert "MarkdownNote" in kinds and saved["groups"] and path.with_suffix(".jpg").exists()
        for node in saved["nodes"]:
            files = [
                value
                for value in node.get("widgets_values") or []
                if re.fullmatch(r"\S+\.(safetensors|ckpt)", str(value))
            ]
            assert [model["url"].rpartition("/")[2] for model in node["properties"].get("models", [])] == files
        seen |= kinds
    assert ours.keys() - seen == {"TiARA_LoadTake"}  # which has nothing to open on a new install


@pytest.mark.parametrize("path", sorted((ROOT / "workflows").glob("*.json")), ids=lambda path: path.stem)
def test_a_templates_note_names_each_setting_that_is_not_the_default(ours, path):
    nodes = json.loads(path.read_bytes())["nodes"]
    note = " ".join(node["widgets_values"][0] for node in nodes if node["type"] == "MarkdownNote")
    for node in (node for node in nodes if node["type"] in ours):
        inputs = ours[node["type"]]["input"]
        specs = inputs["required"] | inputs.get("optional", {})
        for name, value in zip(widget_names(ours[node["type"]]), node["widgets_values"], strict=False):
            if name not in ("", "script", "negative", "seed", "title", "second_title"):
                options = specs[name][1]
                default = options["default"] if "default" in options else options["options"][0]
                assert value == default or f"`{name}`" in note, (node["type"], name)


@pytest.mark.parametrize(
    "route, body, named",
    [
        ("script", {"script": "x" * 1_000_001, "fps": 16}, "longer than"),
        ("script", {"script": "a fox", "fps": 0}, "fps"),
        ("cost", {"frames": 81, "stride": 4, "window": 2, "steps": 4, "cfg": 1, "preset": "fifo"}, "two latent frames"),
        ("cost", {"frames": 10**9, "stride": 1, "window": 9999, "steps": 999, "cfg": 1, "preset": "fifo"}, "too large"),
    ],
)
def test_panels_are_told_of_mistakes(server, route, body, named):
    assert named in server.request(f"/tiara/{route}", body)["error"]


@pytest.mark.parametrize(
    "body", [[], {"script": 5, "fps": 16}, {"script": "a", "fps": 16, "move": [7, "end", 1, False]}]
)
def test_malformed_requests_are_refused(server, body):
    with pytest.raises(RuntimeError, match="malformed"):
        server.request("/tiara/script", body)
