"""Headless Chromium on the real server."""

import json
from pathlib import Path

import pytest
from comfyui_tiara.tools import sandbox
from comfyui_tiara.tools.server import ON_CPU, Server
from editor import opened
from PIL import Image
from playwright.sync_api import expect

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    server = Server(folder, *ON_CPU, packs=(sandbox.PACKS, Path(__file__).parent / "stand_ins"))
    (folder / "models").mkdir()
    for path in (sandbox.ROOT / "workflows").glob("*.json"):  # as if each link had been followed
        for node in json.loads(path.read_bytes())["nodes"]:
            for model in node["properties"].get("models", []):
                (folder / "models" / model["name"]).touch()
    Image.effect_noise((96, 64), 60).convert("RGB").save(folder / "input" / "example.png")  # ComfyUI ships one
    with server:
        yield server


@pytest.fixture(scope="module")
def session(server):
    with opened(server) as editor:
        yield editor


@pytest.fixture
def editor(session):
    session.errors.clear()
    yield session
    assert not session.errors
