"""ComfyUI's front end in headless Chromium. Screenshots go to .sandbox/screenshots."""

import json
from contextlib import contextmanager

from comfyui_tiara.tools import sandbox
from playwright.sync_api import sync_playwright

QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
SETTINGS = {"Comfy.TutorialCompleted": True, "Comfy.Minimap.Visible": False, "Comfy.Workflow.Persist": True}


class Editor:
    def __init__(self, page, server):
        self.page, self.server, self.errors = page, server, []
        page.set_default_timeout(60_000)
        page.route(lambda url: not url.startswith((server.url, "blob:", "data:")), lambda route: route.abort())
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("console", self._console)

    def _console(self, message):
        """The host's own requests for optional files fail on a fresh install, and the sandbox lacks its templates."""
        is_request = message.text.startswith(("Failed to load resource", "Error loading fuse", "Error loading core"))
        hosts_own = is_request and "tiara" not in message.location["url"]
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

    def load(self, path):
        self.page.evaluate("saved => app.loadGraphData(saved).then(() => {})", json.loads(path.read_bytes()))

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

    def run(self):
        with self.page.expect_response(
            lambda reply: reply.url.endswith("/prompt") and reply.request.method == "POST"
        ) as sent:
            self.page.get_by_test_id("queue-button").click()
        return self.server.wait(sent.value.json()["prompt_id"])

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
