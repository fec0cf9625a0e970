import pytest
from comfyui_tiara.tools.sandbox import ROOT
from playwright.sync_api import expect

DEMO = ROOT / "workflows" / "demo_story.json"
SPLIT = "TiARA_PromptSplit"


@pytest.fixture(params=["classic-dark", "nodes2-light", "classic-light", "nodes2-dark"])
def look(request, editor):
    renderer, theme = request.param.split("-")
    editor.set("Comfy.VueNodes.Enabled", renderer == "nodes2")
    editor.set("Comfy.ColorPalette", theme)
    editor.load(DEMO)
    editor.view(0.9, -250, 90)
    yield request.param
    editor.set("Comfy.VueNodes.Enabled", False)
    editor.set("Comfy.ColorPalette", "dark")


def script(editor):
    return next(node for node in editor.graph().values() if node["class_type"] == SPLIT)["inputs"]["script"]


def contrast(locator):
    def light(colour):
        red, green, blue = ((float(part) / 255) ** 2.2 for part in colour[colour.index("(") + 1 : -1].split(",")[:3])
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    text, ground = map(
        light, locator.evaluate("(e) => [getComputedStyle(e).color, getComputedStyle(e).backgroundColor]")
    )
    return max(text / ground, ground / text)


def test_the_panels_follow_the_widgets_and_a_drag_edits_the_script(editor, look):
    page = editor.page
    timeline, cost, box = (
        page.locator(".tiara-timeline"),
        page.locator(".tiara-cost"),
        page.get_by_placeholder("0s: a fox"),
    )
    if look.startswith("nodes2"):
        box = page.get_by_role("textbox", name="script")
    expect(timeline.locator(".tiara-hold")).to_have_count(3)
    expect(cost).to_contain_text("241 frames")
    assert contrast(timeline) > 4.5
    editor.screenshot(look)

    box.fill("# mine\n0s-2s: a red ball moves up\n6s-10s: a red ball moves left on sand")
    expect(cost).to_contain_text("161 frames")
    expect(timeline.locator(".tiara-row .tiara-colour-2")).to_have_text(["on sand"])
    box.blur()
    end, start = (
        page.get_by_role("slider", name=name).bounding_box() for name in ("end of prompt 1", "start of prompt 2")
    )
    middle, height = start["x"] + start["width"] / 2, start["y"] + start["height"] / 2
    position = editor.on(SPLIT, "return [...node.pos]")
    page.mouse.move(middle, height)
    page.mouse.down()
    page.mouse.move(middle - (start["x"] - end["x"]) / 2, height + 30, steps=4)
    page.mouse.up()
    dragged = "# mine\n0s-2s: a red ball moves up\n4s-10s: a red ball moves left on sand"
    expect(box).to_have_value(dragged)
    assert script(editor) == dragged and editor.on(SPLIT, "return [...node.pos]") == position
    expect(page.get_by_role("slider", name="start of prompt 2")).to_have_attribute("aria-valuenow", "64")
    expect(page.get_by_role("slider", name="start of prompt 2")).to_be_focused()
    page.keyboard.press("Shift+ArrowRight")
    expect(box).to_have_value(dragged.replace("4s", "5s"))
    page.evaluate("app.extensionManager.command.execute('Comfy.Undo')")
    expect(box).to_have_value(dragged)

    box.fill("0s: a ball\n48: <img src=x onerror=alert(1)>")
    expect(timeline.locator(".tiara-faulty")).to_have_text("248: <img src=x onerror=alert(1)>")
    expect(timeline.locator(".tiara-error")).to_contain_text("48s or 48f")
    editor.screenshot(f"{look}-error")
    box.fill("<img src=x onerror=alert(1)> <hypernet:<b>x:1> <lora:<i:1>")
    expect(timeline.locator(".tiara-notice")).to_contain_text("<hypernet:<b>")
    expect(timeline.locator(".tiara-row")).to_contain_text("<lora:<i:1.0>")
    expect(timeline.locator(".tiara-row")).to_contain_text("<img src=x onerror=alert(1)>")
    expect(timeline.locator("img, b, i")).to_have_count(0)

    expect(page.locator(".tiara-reads-blend")).to_have_count(4)
    editor.on("TiARA_PromptBlend", "widget('method').value = 'switch'")
    expect(page.locator(".tiara-reads-earlier")).to_have_count(6)


def test_panels_survive_tabs_and_reloads_and_save_nothing(editor, server):
    page = editor.page
    editor.load(DEMO)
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
    editor.start()
    expect(page.locator(".tiara-hold")).to_have_count(2)
    assert editor.on(SPLIT, "return node.serialize().widgets_values") == saved


def test_help_and_chinese_names_are_shown(editor):
    page = editor.page
    editor.load(DEMO)
    editor.on("TiARA_QueueSampler", "app.canvas.selectItems([node]); app.canvas.centerOnNode(node)")
    editor.on("TiARA_QueueSampler", "app.canvas.ds.offset[1] += 200; app.canvas.setDirty(true, true)")
    page.get_by_test_id("info-button").click()
    expect(page.get_by_text("It takes the place of KSampler")).to_be_visible()
    editor.screenshot("help")
    editor.set("Comfy.RightSidePanel.IsOpen", False)
    editor.set("Comfy.Locale", "zh")
    try:
        editor.start()
        assert page.evaluate("LiteGraph.createNode('TiARA_QueueSampler').title") == "队列采样器"
    finally:
        editor.set("Comfy.Locale", "en")
        editor.start()
