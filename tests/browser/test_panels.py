"""The panels before a run, under a person's keys and mouse."""

import pytest
from comfyui_tiara.tools.sandbox import ROOT
from editor import ON_BOTH_FRONT_ENDS, UNDO_IS_DONE
from playwright.sync_api import expect
from stories import film_graph

pytestmark = ON_BOTH_FRONT_ENDS

DEMO = ROOT / "tests" / "data" / "frozen" / "0.3.0" / "demo_story.workflow.json"
SPLIT, SAMPLER = "TiARA_PromptSplit", "TiARA_QueueSampler"
TWO = "# mine\n0s-2s: a red ball moves up\n6s-10s: a red ball moves left on sand"


@pytest.fixture
def demo(editor):
    editor.load(DEMO)
    editor.view(0.9, -250, 90)
    expect(editor.page.locator(".tiara-hold")).to_have_count(3)


def paste(editor, text, scenes):
    box = editor.script_box()
    box.click()
    editor.page.keyboard.press("Control+a")
    editor.page.keyboard.insert_text(text)
    expect(editor.page.locator(".tiara-hold")).to_have_count(scenes)
    return box


def grip(editor, name):
    return editor.page.get_by_role("slider", name=name)


def drag(editor, name, frames, last):
    """Leaves the button down. The track has 6% to spare after its `last` frame."""
    mouse = editor.page.mouse
    grip(editor, name).hover()
    box, track = grip(editor, name).bounding_box(), editor.page.locator(".tiara-track").bounding_box()
    mouse.down()
    mouse.move(box["x"] + box["width"] / 2 + track["width"] * frames / last / 1.06, box["y"] + 30, steps=3)


def contrast(locator):
    def light(colour):
        red, green, blue = ((float(part) / 255) ** 2.2 for part in colour[colour.index("(") + 1 : -1].split(",")[:3])
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    text, ground = map(
        light, locator.evaluate("(e) => [getComputedStyle(e).color, getComputedStyle(e).backgroundColor]")
    )
    return max(text / ground, ground / text)


def test_the_panels_follow_the_widgets_and_show_text_as_text(editor, front_end, renderer, demo):
    page = editor.page
    timeline, cost = page.locator(".tiara-timeline"), page.locator(".tiara-cost")
    expect(cost).to_contain_text("241 frames")
    assert contrast(timeline) > 4.5
    editor.screenshot(f"{front_end}-{renderer}")

    box = paste(editor, TWO, 2)
    expect(cost).to_contain_text("161 frames")
    expect(timeline.locator(".tiara-row .tiara-colour-2")).to_have_text(["on sand"])
    box.fill("0s: a ball\n48: <img src=x onerror=alert(1)>")
    expect(timeline.locator(".tiara-faulty")).to_have_text("248: <img src=x onerror=alert(1)>")
    expect(timeline.locator(".tiara-error")).to_contain_text("48s or 48f")
    box.fill("<img src=x onerror=alert(1)> <hypernet:<b>x:1> <lora:<i:1>")
    expect(timeline.locator(".tiara-notice")).to_contain_text("<hypernet:<b>")
    expect(timeline.locator(".tiara-row")).to_contain_text("<lora:<i:1.0>")
    expect(timeline.locator(".tiara-row")).to_contain_text("<img src=x onerror=alert(1)>")
    expect(timeline.locator("img, b, i")).to_have_count(0)

    expect(page.locator(".tiara-reads-blend")).to_have_count(4)
    editor.on("TiARA_PromptBlend", "widget('method').value = 'switch'")
    expect(page.locator(".tiara-reads-earlier")).to_have_count(6)

    box.fill("\n".join(f"{2 * index}s: a red ball moves up" for index in range(40)))
    expect(timeline.locator(".tiara-row")).to_have_count(40)
    timeline.hover()
    page.mouse.wheel(0, 200)
    page.wait_for_function("document.querySelector('.tiara-timeline > *').scrollTop > 100")
    assert page.evaluate("app.canvas.ds.scale") == 0.9


def test_backspace_after_a_grip_never_deletes_the_node(editor, renderer, demo):
    page, box = editor.page, paste(editor, TWO, 2)
    editor.select(SPLIT)
    grip(editor, "start of prompt 2").click()
    page.keyboard.press("Backspace")
    page.keyboard.press("ArrowRight")
    expect(grip(editor, "start of prompt 2")).to_have_attribute("aria-valuenow", "97")
    grip(editor, "start of prompt 2").click()
    box.click()
    page.keyboard.press("Control+End")
    for shown in ("on san", "on sa"):
        page.keyboard.press("Backspace")
        expect(page.locator(".tiara-row").last).to_contain_text(f"{shown} ")
    expect(box).to_be_focused()
    assert editor.on(SPLIT, "return widget('script').value") == TWO.replace("6s", "6.06s")[:-2]


def test_each_drag_and_key_moves_an_edge_and_is_one_step_of_undo(editor, renderer, demo):
    page, box = editor.page, paste(editor, TWO, 2)
    position = editor.on(SPLIT, "return [...node.pos]")
    drag(editor, "start of prompt 2", -32, 160)
    page.mouse.up()
    dragged = TWO.replace("6s", "4s")
    expect(box).to_have_value(dragged)
    assert editor.on(SPLIT, "return [...node.pos]") == position
    page.keyboard.press("Shift+ArrowRight")
    expect(box).to_have_value(TWO.replace("6s", "5s"))
    # Control stays down. When it comes up, ComfyUI records a step, even of nodes that it has yet to lay out.
    page.keyboard.down("Control")
    for earlier in (dragged, TWO):
        page.keyboard.press("z")
        expect(box).to_have_value(earlier)
        page.wait_for_function(UNDO_IS_DONE)
    page.keyboard.up("Control")

    expect(grip(editor, "start of prompt 2")).to_have_attribute("aria-valuenow", "96")
    grip(editor, "end of prompt 1").click()
    for _ in range(10):
        page.keyboard.press("ArrowRight")
    expect(grip(editor, "end of prompt 1")).to_have_attribute("aria-valuenow", "42")
    expect(grip(editor, "end of prompt 1")).to_be_focused()


def test_a_joint_a_limit_and_a_server_that_is_away(editor, demo):
    page, box = editor.page, paste(editor, "0s-4s: a ball\n4s-10s: a box", 2)
    for name, frames, joint in (("start of prompt 2", -16, 3), ("end of prompt 1", 32, 5), ("end of prompt 1", -16, 4)):
        drag(editor, name, frames, 160)
        page.mouse.up()
        expect(box).to_have_value(f"0s-{joint}s: a ball\n{joint}s-10s: a box")
        expect(grip(editor, name)).to_have_attribute("aria-valuenow", str(16 * joint))
    page.keyboard.press("Alt+Shift+ArrowLeft")
    expect(box).to_have_value("0s-3s: a ball\n4s-10s: a box")
    expect(grip(editor, "end of prompt 1")).to_have_attribute("aria-valuenow", "48")

    drag(editor, "end of prompt 1", 60, 160)
    expect(page.locator(".tiara-readout")).to_have_text("4s, frame 64")
    page.route("**/tiara/*", lambda route: route.abort())
    page.mouse.up()
    expect(page.locator(".tiara-timeline")).to_contain_text("The script was not changed. ComfyUI did not answer.")
    page.unroute("**/tiara/*")
    expect(grip(editor, "end of prompt 1")).to_have_attribute("aria-valuenow", "48")
    expect(box).to_have_value("0s-3s: a ball\n4s-10s: a box")
    editor.errors[:] = [error for error in editor.errors if "ERR_FAILED" not in error]


def test_the_side_panel_leaves_ours_alone_and_has_our_help(editor, front_end, demo):
    page = editor.page
    width = page.locator(".tiara-timeline").bounding_box()["width"]
    editor.select(SPLIT)
    page.get_by_role("button", name="Toggle properties panel").click()
    side = page.get_by_test_id("properties-panel")
    expect(side).to_contain_text("seconds_per_prompt")
    editor.screenshot(f"{front_end}-side-panel")
    expect(side).not_to_contain_text("tiara_")
    assert page.locator(".tiara-timeline").bounding_box()["width"] == width
    editor.select(SAMPLER)
    side.get_by_role("tab", name="Info").click()
    expect(page.get_by_text("It takes the place of KSampler")).to_be_visible()
    editor.set("Comfy.RightSidePanel.IsOpen", False)


def test_new_nodes_are_usable_as_they_come(editor, front_end, renderer):
    page = editor.page
    page.evaluate("app.extensionManager.command.execute('Comfy.NewBlankWorkflow')")
    editor.view(1, 100, 140)
    for name, x in (("Measure", 1500), ("Prompt Align", 900), ("Prompt Split", 350)):
        page.evaluate(
            "app.extensionManager.command.execute('Workspace.SearchBox.Toggle')"
        )  # a double click needs haste
        search = page.get_by_role("search")
        search.get_by_role("combobox").fill(name)
        search.get_by_role("option").filter(has_text=name).first.click()
        expect(search).to_be_hidden()
        page.mouse.move(x, 200, steps=2)
        page.locator("#graph-canvas").click(position={"x": x, "y": 200})  # waits until the search's backdrop has faded
        page.wait_for_function("app.canvas.state.ghostNodeId === null")  # the node no longer follows the pointer
    expect(page.locator(".tiara-tokens")).to_contain_text("after a run")
    editor.screenshot(f"{front_end}-{renderer}-new-nodes")
    assert editor.script_box().bounding_box()["height"] > 120
    assert page.locator(".tiara-tokens").bounding_box()["width"] > 380
    assert min(editor.on("TiARA_Measure", "return [...node.size]")) >= 600


def test_the_cost_counts_a_batch_and_kept_frames_and_sees_past_a_bypass(editor):
    graph = film_graph("0s-10s: a ball")
    graph["6"] = {"class_type": "RepeatLatentBatch", "inputs": {"samples": ["3", 0], "amount": 2}}
    graph["4"]["inputs"]["latent_image"] = ["6", 0]
    editor.build(graph, {"4": [0, 0], "6": [400, 0], "3": [400, 200]})
    page, cost = editor.page, editor.page.locator(".tiara-cost")

    def passes():
        return int(cost.inner_text().split(" in ")[1].split()[0])

    expect(cost).to_contain_text("2 videos of 161 frames")
    one = passes() // 2
    editor.select("RepeatLatentBatch")
    page.keyboard.press("Control+b")
    expect(cost).to_contain_text(f"clip161 frames in {one} model passes")
    editor.enter("EmptyHunyuanLatentVideo", batch_size=4)
    expect(cost).to_contain_text(f"4 videos of 161 frames in {4 * one} model passes")

    graph["7"] = {"class_type": "EmptyHunyuanLatentVideo", "inputs": graph["3"]["inputs"] | {"length": 121}}
    graph["4"]["inputs"] |= {"latent_image": ["3", 0], "start_latent": ["7", 0]}
    editor.build(graph, {"4": [0, 0]})
    expect(cost).to_contain_text("clip161 frames")
    assert 0 < passes() < one / 2


def test_a_request_that_is_too_large_is_refused_in_its_panel(editor, demo):
    page = editor.page
    editor.enter(SPLIT, style="ink " * 50_000)
    expect(page.locator(".tiara-timeline")).to_contain_text("style is longer than 10,000 characters")
    editor.enter(SAMPLER, preset="fifo", window=16384, context=16383)
    expect(page.locator(".tiara-cost")).to_contain_text("too large to count")


def test_panels_survive_tabs_and_reloads_and_save_nothing(editor, demo):
    page = editor.page
    editor.on(SPLIT, "widget('script').value = argument", "0f-4f: a ball moves up\n8f-12f: a big box moves up")
    editor.run()
    expect(page.locator(".tiara-tokens tr").nth(1)).to_have_text("1subject0-120a ball")
    saved = editor.on(SPLIT, "return node.serialize().widgets_values")
    assert len(saved) == 6 and None not in saved
    page.evaluate("app.extensionManager.workflow.activeWorkflow.changeTracker.captureCanvasState()")
    page.evaluate("app.extensionManager.command.execute('Comfy.NewBlankWorkflow')")
    expect(page.locator(".tiara-hold")).to_have_count(0)
    page.evaluate("app.extensionManager.command.execute('Workspace.PreviousOpenedWorkflow')")
    expect(page.locator(".tiara-hold")).to_have_count(2)
    page.wait_for_timeout(1500)  # the host saves its draft after a pause
    editor.set("Comfy.Locale", "zh")
    try:
        editor.start()
        expect(page.locator(".tiara-hold")).to_have_count(2)
        assert editor.on(SPLIT, "return node.serialize().widgets_values") == saved
        assert page.evaluate("LiteGraph.createNode('TiARA_QueueSampler').title") == "队列采样器"
    finally:
        editor.set("Comfy.Locale", "en")
