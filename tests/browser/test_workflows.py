import json

import av
import pytest
from comfyui_tiara.tools.sandbox import ROOT
from playwright.sync_api import expect

WORKFLOWS = sorted(path.stem for path in (ROOT / "workflows").glob("*.json"))
FROZEN = sorted((ROOT / "tests" / "data" / "frozen").glob("*/*.workflow.json"))
STAND_INS = {
    "wan21_story": "wan",
    "wan21_llm_organize": "wan",
    "wan22_start_image": "wan_5b",
    "ltx_context_windows": "ltx",
}
FRAMES = {"demo_history_guidance": 129, "demo_fusion_and_refine": 97, "wan21_llm_organize": 161}
FRAMES |= {"wan22_start_image": 289, "ltx_context_windows": 289}
LOADERS = {"UNETLoader": [0], "CLIPLoader": [1], "VAELoader": [2], "CheckpointLoaderSimple": [0, 1, 2]}


def with_stand_ins(graph, name):
    """The browser's graph with tiny models, pictures and step counts, at its full length."""
    for node in graph.values():
        inputs = node["inputs"]
        for key, link in inputs.items():
            if isinstance(link, list) and (outputs := LOADERS.get(graph[link[0]]["class_type"])):
                inputs[key] = ["stand-in", outputs[link[1]]]
        inputs |= {
            key: small
            for key, small in {"width": 64, "height": 64, "steps": 4, "language_model": ""}.items()
            if key in inputs
        }
    return graph | {"stand-in": {"class_type": "StandIn", "inputs": {"name": name}}}


def lacks_animatediff(server, kinds):
    return any(kind.startswith("ADE_") and not server.request(f"/object_info/{kind}") for kind in kinds)


@pytest.mark.parametrize("name", WORKFLOWS)
def test_opens_from_the_template_browser_and_runs(editor, server, name):
    page, kinds = (
        editor.page,
        [node["type"] for node in json.loads((ROOT / "workflows" / f"{name}.json").read_bytes())["nodes"]],
    )
    if lacks_animatediff(server, kinds):
        pytest.skip("ComfyUI-AnimateDiff-Evolved is not installed in COMFYUI_PATH")
    page.evaluate("app.extensionManager.command.execute('Comfy.BrowseTemplates')")
    card = page.get_by_test_id(f"template-workflow-{name}")
    card.scroll_into_view_if_needed()
    expect(card.locator("img").first).to_have_js_property("naturalWidth", 400)
    card.click()
    page.wait_for_function("name => app.extensionManager.workflow.activeWorkflow.filename.startsWith(name)", arg=name)
    expect(card).to_be_hidden()
    assert sorted(
        page.evaluate("app.graph.nodes.filter((n) => !n.has_errors).map((n) => n.constructor.type)")
    ) == sorted(kinds)

    graph = editor.graph()
    assert {key: node["inputs"] for key, node in graph.items()} == {
        key: node["inputs"] for key, node in server.graph(ROOT / "workflows" / f"{name}.json").items()
    }
    if name.startswith("demo"):
        outputs = editor.run()
    else:
        job = server.queue(graph)  # raises unless the whole graph is valid
        with pytest.raises(RuntimeError, match="Loader"):  # the model files are empty
            server.wait(job)
        outputs = server.run(with_stand_ins(graph, STAND_INS[name])) if name in STAND_INS else None
    expect(page.locator(".tiara-error")).to_have_count(0)
    editor.screenshot(name)
    if outputs:
        with av.open(str(server.video(outputs))) as video:
            pictures = [frame.to_ndarray(format="gray") for frame in video.decode(video=0)]
        assert len(pictures) == FRAMES.get(name, 241) and pictures[-1].std() > 1


@pytest.mark.parametrize("path", FROZEN, ids=lambda path: f"{path.parent.name}/{path.name.split('.')[0]}")
def test_released_workflows_keep_their_values(editor, server, path):
    """Beside each frozen workflow is what its own release sent to the server."""
    released = json.loads(path.with_name(path.name.replace(".workflow", ".sent")).read_bytes())
    if lacks_animatediff(server, [node["class_type"] for node in released.values()]):
        pytest.skip("ComfyUI-AnimateDiff-Evolved is not installed in COMFYUI_PATH")
    editor.load(path)
    now = editor.graph()
    for key, node in released.items():
        assert {name: now[key]["inputs"].get(name) for name in node["inputs"]} == node["inputs"]
