"""The pack's templates, as a user opens them. tests/templates runs those that come from an official one."""

import json

import av
import numpy as np
import pytest
from comfyui_tiara.tools.sandbox import ROOT
from editor import ON_BOTH_FRONT_ENDS, Editor
from making_long import SAMPLER_OR_SUBGRAPH, click_make_long, open_official, undo
from playwright.sync_api import expect

WORKFLOWS = sorted(path.stem for path in (ROOT / "workflows").glob("*.json"))
FROZEN = sorted((ROOT / "tests" / "data" / "frozen").glob("*/*.workflow.json"))
FRAMES = {"demo_history_guidance": 129, "demo_fusion_and_refine": 97, "wan21_llm_organize": 161}
LOADERS = {"UNETLoader": 0, "CLIPLoader": 1, "VAELoader": 2}
LAPTOP = {"width": 1440, "height": 900}


@pytest.fixture
def editor(editor):
    size = editor.page.viewport_size
    editor.page.set_viewport_size(LAPTOP)
    yield editor
    editor.page.set_viewport_size(size)


def with_tiny_wan(graph):
    """The browser's graph with tiny models, pictures and step counts, at its full length."""
    small = {"width": 64, "height": 64, "steps": 4, "language_model": ""}
    for node in graph.values():
        inputs = node["inputs"]
        for key, link in inputs.items():
            if isinstance(link, list) and graph[link[0]]["class_type"] in LOADERS:
                inputs[key] = ["stand-in", LOADERS[graph[link[0]]["class_type"]]]
        inputs |= {key: value for key, value in small.items() if key in inputs}
    return graph | {"stand-in": {"class_type": "StandIn", "inputs": {}}}


def lacks_animatediff(server, kinds):
    return any(kind.startswith("ADE_") and not server.request(f"/object_info/{kind}") for kind in kinds)


def choose(page, name):
    """The README's steps, once the template browser is open."""
    page.get_by_role("dialog").get_by_role("button", name="comfyui_tiara").click()
    card = page.get_by_test_id(f"template-workflow-{name}")
    card.scroll_into_view_if_needed()
    expect(card.locator("img").first).to_have_js_property("naturalWidth", 400)
    card.click()
    page.wait_for_function("name => app.extensionManager.workflow.activeWorkflow.filename.startsWith(name)", arg=name)
    expect(card).to_be_hidden()


def open_template(page, name):
    page.evaluate("app.extensionManager.command.execute('Comfy.BrowseTemplates')")
    choose(page, name)


def assert_readable(page):
    """The note and the script are whole on the screen, at their natural size."""
    note = page.locator(".comfy-markdown:visible").first
    expect(note).to_be_in_viewport(ratio=1)
    assert note.locator(".tiptap").evaluate("(text) => text.scrollHeight <= text.clientHeight")
    expect(page.locator(".dom-widget > textarea:visible").first).to_be_in_viewport(ratio=1)
    assert page.evaluate("app.canvas.ds.scale") == 1


@pytest.mark.parametrize("name", WORKFLOWS)
def test_opens_from_the_template_browser_and_runs(editor, server, name):
    page, path = editor.page, ROOT / "workflows" / f"{name}.json"
    kinds = [node["type"] for node in json.loads(path.read_bytes())["nodes"]]
    if lacks_animatediff(server, kinds):
        pytest.skip("ComfyUI-AnimateDiff-Evolved is not installed in COMFYUI_PATH")
    open_template(page, name)
    assert sorted(page.evaluate("app.graph.nodes.map((node) => node.constructor.type)")) == sorted(kinds)
    assert_readable(page)

    graph, outputs = editor.graph(), None
    assert {key: node["inputs"] for key, node in graph.items()} == {
        key: node["inputs"] for key, node in server.graph(path).items()
    }
    if name.startswith("demo"):
        outputs = editor.run()
    elif name.startswith(("wan21", "animatediff")):
        job = server.queue(graph)  # raises unless the whole graph is valid
        with pytest.raises(RuntimeError, match="Loader"):  # the model files are empty
            server.wait(job)
        outputs = server.run(with_tiny_wan(graph)) if name.startswith("wan21") else None
    expect(page.locator(".tiara-error")).to_have_count(0)
    editor.screenshot(name)
    if outputs:
        with av.open(str(server.video(outputs))) as video:
            pictures = [frame.to_ndarray(format="gray") for frame in video.decode(video=0)]
        assert len(pictures) == FRAMES.get(name, 241) and pictures[-1].std() > 1


def test_one_script_drives_both_halves_of_the_comparison(editor, server):
    open_template(editor.page, "demo_with_and_without")
    editor.script_box().fill("0s-2s: a big red box stands still on sand at night")
    with av.open(str(server.video(editor.run()))) as video:
        frames = [frame.to_ndarray(format="gray") for frame in video.decode(video=0)]
    sky = frames[0][:32]  # which the template's own script has at noon
    assert len(frames) == 33 and np.median(sky[:, :256]) < 60 and np.median(sky[:, -256:]) < 60


@ON_BOTH_FRONT_ENDS
def test_a_first_visit_leads_to_the_demo_and_then_the_view_is_the_users(editor, front_end):
    editor.server.request("/settings", {"Comfy.TutorialCompleted": False})
    with editor.page.context.browser.new_page(viewport=LAPTOP, locale="en-US") as page:
        visitor = Editor(page, editor.server)
        visitor.start()
        if front_end == "newest":  # the pinned one opens the template browser by itself
            page.get_by_role("region", name="Start screen").get_by_role("button", name="Templates", exact=True).click()
        choose(page, "demo_story")
        assert_readable(page)
        visitor.screenshot(f"{front_end}-first-visit")
        visitor.view(0.5, 0, 0)
        visitor.on("SaveVideo", "app.canvas.emitBeforeChange(); node.title = 'mine'; app.canvas.emitAfterChange()")
        page.evaluate("app.extensionManager.workflow.activeWorkflow.changeTracker.undo()")
        assert visitor.on("SaveVideo", "return [node.title, app.canvas.ds.scale]") == ["Save Video", 0.5]


@pytest.mark.parametrize("front_end", ["newest"], indirect=True)
@pytest.mark.parametrize("name", ["video_minimax_h3_i2v", "video_ltx2_3_i2v", "video_wan2_2_14B_i2v"])
def test_make_long_on_the_newest_front_end(editor, name):
    open_official(editor, name)
    stock = editor.graph()
    assert "Made long" in click_make_long(editor, SAMPLER_OR_SUBGRAPH)
    made = editor.graph()
    (story,) = (key for key, node in made.items() if node["class_type"] == "TiARA_Story")
    assert [story, 3] in [node["inputs"].get("length") for node in made.values()]
    undo(editor)
    assert editor.graph() == stock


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
