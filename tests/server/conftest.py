import pytest
from comfyui_tiara.tools.server import ON_CPU, Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("a server"), *ON_CPU) as running:
        yield running
