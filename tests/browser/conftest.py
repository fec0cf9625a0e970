"""Headless Chromium on the real server."""

import json
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import pytest
from comfyui_tiara.tools import sandbox
from comfyui_tiara.tools.server import ON_CPU, Server
from editor import opened
from PIL import Image
from playwright.sync_api import expect

NEWEST_VERSION = sandbox.NEWEST_FRONT_END.split("==")[1]

expect.set_options(timeout=15_000)


@contextmanager
def serving(folder, *options):
    server = Server(folder, *ON_CPU, *options, packs=(sandbox.PACKS, Path(__file__).parent / "stand_ins"))
    (folder / "models").mkdir()
    for path in (sandbox.ROOT / "workflows").glob("*.json"):  # as if each link had been followed
        for node in json.loads(path.read_bytes())["nodes"]:
            for model in node["properties"].get("models", []):
                (folder / "models" / model["name"]).touch()
    Image.effect_noise((96, 64), 60).convert("RGB").save(folder / "input" / "example.png")  # ComfyUI ships one
    with server:
        yield server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("browser")) as running:
        yield running


@pytest.fixture(scope="session")
def newest_server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("newest"), f"--front-end-root={sandbox.newest_front_end()}") as running:
        yield running


@pytest.fixture(scope="module")
def front_end(request):
    """A test that is to run on the newest one too is marked `ON_BOTH_FRONT_ENDS`."""
    return getattr(request, "param", "pinned")


@pytest.fixture(scope="module")
def session(request, front_end):
    with opened(request.getfixturevalue("server" if front_end == "pinned" else "newest_server")) as editor:
        yield editor


@pytest.fixture
def editor(session, front_end):
    shown = session.page.evaluate("window.__COMFYUI_FRONTEND_VERSION__")
    assert shown == (version("comfyui-frontend-package") if front_end == "pinned" else NEWEST_VERSION)
    session.errors.clear()
    yield session
    assert not session.errors


@pytest.fixture(params=["classic", "nodes2"])
def renderer(request, editor):
    """Nodes 2.0 gets the light theme."""
    editor.set("Comfy.VueNodes.Enabled", request.param == "nodes2")
    editor.set("Comfy.ColorPalette", "light" if request.param == "nodes2" else "dark")
    yield request.param
    editor.set("Comfy.VueNodes.Enabled", False)
    editor.set("Comfy.ColorPalette", "dark")
