"""ComfyUI's front end in headless Chromium. Screenshots go to .sandbox/screenshots."""

import json
from contextlib import contextmanager

import pytest
from comfyui_tiara.tools import sandbox
from playwright.sync_api import sync_playwright

QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
SETTINGS = {"Comfy.TutorialCompleted": True, "Comfy.Minimap.Visible": False, "Comfy.Workflow.Persist": True}
UNDO_IS_DONE = "!app.extensionManager.workflow.activeWorkflow.changeTracker._restoringState"
ON_BOTH_FRONT_ENDS = pytest.mark.parametrize("front_end", ["pinned", "newest"], indirect=True)


class Editor:
    def __init__(self, page, server):
        self.page, self.server, self.errors = page, server, []
        page.set_default_timeout(60_000)
        page.route(lambda url: not url.startswith((server.url, "blob:", "data:")), lambda route: route.abort())
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("console", self._console)

    def _console(self, message):
        """The host's own requests for optional files fail on a fresh install, the sandbox lacks its templates, and
        its own policy keeps it from reaching other hosts."""
        is_request = message.text.startswith(("Failed to load resource", "Error loading fuse", "Error loading core"))
        url = message.location["url"]  # it looks for a translated help page first
        hosts_own = is_request and ("tiara" not in url or url.endswith("/en.md"))
        hosts_own |= "Content Security Policy" in message.text and self.server.url not in message.text
        if message.type == "error" and not hosts_own:
            self.errors.append(message.text)

    def start(self):
        self.page.goto(self.server.url)
        self.page.wait_for_function("!!window.app?.extensionManager?.workflow?.activeWorkflow")
        self.page.locator("#splash-loader").wait_for(state="hidden")
        assert not [error for error in self.errors if "tiara" in error.lower()]
        self.errors.clear()

    def set(self, setting, value):
        self.page.evaluate("([id, value]) => app.extensionManager.setting.set(id, value)", [setting, value])

    def _leave_subgraph(self):
        """The address names the open graph, and the front end would follow it back there."""
        if self.page.evaluate("!!app.canvas.subgraph"):
            self.page.evaluate("app.canvas.setGraph(app.rootGraph)")
            self.page.wait_for_function("location.hash.includes(app.rootGraph.id)")

    def load(self, path):
        self._leave_subgraph()
        self.page.evaluate("saved => app.loadGraphData(saved).then(() => {})", json.loads(path.read_bytes()))

    def build(self, graph, places):
        """Opens a graph in the API format, with the nodes named in `places` there, and the rest out of sight."""
        self._leave_subgraph()
        self.page.evaluate(
            """async ([graph, places]) => {
                await app.loadApiJson(graph, "test");
                for (const node of app.graph.nodes) node.pos = places[node.id] ?? [-2000, 0];
                for (const node of app.graph.nodes) for (const widget of node.widgets ?? []) {
                    if (widget.value === "randomize") widget.value = "fixed";
                }
                await app.loadGraphData(app.graph.serialize());
            }""",
            [graph, places],
        )
        self.view(1, 100, 140)

    def graph(self):
        return self.page.evaluate("async () => (await app.graphToPrompt()).output")

    def on(self, kind, body, argument=None):
        """Runs JavaScript with `node` as the first node of that kind, `widget(name)` and `argument`."""
        start = "const node = app.graph.nodes.find((n) => n.type === kind); const widget = (name) => node.widgets.find((w) => w.name === name);"
        return self.page.evaluate(f"([kind, argument]) => {{ {start} {body} }}", [kind, argument])

    def view(self, scale, x, y):
        self.page.evaluate(
            "([scale, x, y]) => { app.canvas.ds.scale = scale; app.canvas.ds.offset = [x, y]; app.canvas.setDirty(true, true) }",
            [scale, x, y],
        )

    def _place(self, kind, name=None):
        """On the screen: a widget's middle on the classic canvas, or the node's title. The view moves there if it must."""
        return self.on(
            kind,
            """const { ds } = app.canvas, y = argument ? widget(argument).y + 10 : -15;
            const place = () => app.canvasPosToClientPos([node.pos[0] + node.size[0] / 2, node.pos[1] + y]);
            const [left, top] = place();
            if (ds.scale < 0.7 || left < 200 || left > 1400 || top < 120 || top > 880) {
                [ds.scale, ds.offset] = [1, [600 - node.pos[0], 300 - node.pos[1] - Math.max(0, y - 500)]];
            }
            app.canvas.draw(true, true);
            return place();""",
            name,
        )

    def select(self, kind):
        self.page.mouse.click(*self._place(kind))

    def enter(self, kind, **values):
        """Clicks each widget on the classic canvas, and types its value or picks it from the list."""
        for name, value in values.items():
            self._place(kind)  # a widget has no place until its node has been drawn
            self.page.mouse.click(*self._place(kind, name))
            if self.on(kind, "return widget(argument).type", name) == "combo":
                self.page.get_by_role("menuitem", name=value, exact=True).click()
            else:
                box = self.page.locator(".graphdialog .value")
                box.fill(str(value))
                box.press("Enter")
            assert self.on(kind, "return widget(argument).value", name) == value

    def queue(self, button=None):
        with self.page.expect_response(
            lambda reply: reply.url.endswith("/prompt") and reply.request.method == "POST"
        ) as sent:
            (button or self.page.get_by_test_id("queue-button")).click()
        return sent.value.json()["prompt_id"]

    def run(self):
        return self.server.wait(self.queue())

    def script_box(self):
        return (
            self.page.locator("textarea[placeholder^='0s: a fox']:visible")
            .or_(self.page.get_by_role("textbox", name="script").and_(self.page.locator("textarea")))
            .first
        )

    def screenshot(self, name):
        self.page.wait_for_timeout(500)
        self.page.screenshot(path=sandbox.SANDBOX / "screenshots" / f"{name}.png")


@contextmanager
def opened(server):
    server.request("/settings", SETTINGS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=sandbox.browser(), args=QUIET.split())
        editor = Editor(browser.new_page(viewport={"width": 1900, "height": 950}, locale="en-US"), server)
        editor.start()
        yield editor
        browser.close()
