"""Headless Chromium on a server that has stand-ins for all weights."""

import sys
from pathlib import Path

import pytest
from editor import opened

sys.path.append(str(Path(__file__).parent))
import proof  # noqa: E402


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with proof.serving(tmp_path_factory.mktemp("templates")) as running:
        yield running


@pytest.fixture(scope="module")
def session(server):
    with opened(server) as editor:
        yield editor


@pytest.fixture
def editor(session):
    session.errors.clear()
    yield session
    assert not [error for error in session.errors if "tiara" in error.lower()]  # the others are about missing models
