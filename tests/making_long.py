"""Make long in the browser: by its menu entry, and more quickly without."""

import re

from editor import UNDO_IS_DONE
from official import FOLDER
from playwright.sync_api import expect

SAMPLER = "(node) => /^(KSampler(Advanced)?|SamplerCustom(Advanced)?)$/.test(node.type)"
SAMPLER_OR_SUBGRAPH = f"(node) => node.subgraph || ({SAMPLER})(node)"
# Each for the pinned front end, and for the newest
TOAST = ".p-toast-message, [data-testid=toast]"
DISMISS_TOASTS = "() => { const { toast } = app.extensionManager; (toast.removeAll ?? toast.dismissAll)(); }"
# The first node at the top level that offers it, and does not turn out to make pictures
MAKE_LONG = """async () => {
  const { makeLong } = await import("/extensions/comfyui_tiara/make_long.js");
  const offering = app.rootGraph.computeExecutionOrder(false).filter(
    (node) => !node.mode && app.collectNodeMenuItems(node).some((item) => item?.content === "Make long"));
  let refusal;
  for (const node of offering) {
    try {
      return { notes: await makeLong(node) };
    } catch (error) {
      if (error.constructor.name !== "Refusal") throw error;
      refusal = error.message;
      if (!refusal.includes("makes pictures")) break;
    }
  }
  return { refusal };
}"""
# What a user has to do first: write a prompt where there is none, and bypass the hand-made chain, as Make long asks
PREPARED = {
    "video_minimax_h3_i2v_continuation": "app.rootGraph.nodes.find((n) => n.subgraph).widgets[0].value = 'A mouse turns.'",
    "video_wan2_2_14B_s2v": "app.rootGraph.nodes.filter((n) => n.subgraph).forEach((n) => { n.mode = 4 })",
}


class Refused(Exception):
    pass


def open_official(editor, name):
    editor.load(FOLDER / f"{name}.json")
    if name in PREPARED:
        editor.page.evaluate(PREPARED[name])


def make_long(editor):
    """Returns what the user is told."""
    answer = editor.page.evaluate(MAKE_LONG)
    if "notes" not in answer:
        raise Refused(answer["refusal"])
    return answer["notes"]


def click_make_long(editor, finder):
    """With the mouse, on the node that the JavaScript `finder` picks from those in view. Returns the message."""
    page = editor.page
    message = page.locator(TOAST).filter(has_text=re.compile("Made long|Make long"))
    page.evaluate(DISMISS_TOASTS)
    expect(message).to_have_count(0, timeout=30_000)  # the last one fades, and would be taken for the answer
    x, y = page.evaluate(
        f"""async () => {{
          const node = app.canvas.graph.nodes.find({finder});
          app.canvas.ds.scale = 1;
          app.canvas.ds.offset = [500 - node.pos[0], 300 - node.pos[1]];
          app.canvas.setDirty(true, true);
          for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
          const {{ left, top }} = app.canvas.canvas.getBoundingClientRect();
          return [left + 600, top + 285];
        }}"""
    )
    page.mouse.click(x, y, button="right")
    page.get_by_text("Make long", exact=True).click()
    expect(message).to_be_visible(timeout=30_000)
    return message.inner_text()


def undo(editor):
    page = editor.page
    page.mouse.click(30, 500)  # ComfyUI looks for a new step of undo after each click
    page.keyboard.press("Control+z")
    page.wait_for_function("!JSON.stringify(app.rootGraph.serialize()).includes('TiARA_')")
    page.wait_for_function(UNDO_IS_DONE)
