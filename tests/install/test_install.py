"""Three ways into a clean ComfyUI outside the checkout, each of which then runs the demo."""

import ast
import os
import re
import shutil
import subprocess
import zipfile

import av
import pytest
import tomllib
from comfyui_tiara.tools import sandbox
from comfyui_tiara.tools.server import ON_CPU, Server

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]


def call(*command, cwd, **environment):
    done = subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def without_the_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, with changes that are not yet committed."""
    folder = tmp_path_factory.mktemp("remote") / "ComfyUI-TiARA"
    for name in call("git", "ls-files", "-co", "--exclude-standard", cwd=sandbox.ROOT).splitlines():
        if (sandbox.ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(sandbox.ROOT / name, folder / name)
    for step in (["init"], ["add", "."], ["commit", "-m", "Release"]):
        call(*GIT, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def archive(repository):
    quiet = {"DO_NOT_TRACK": "1", "HOME": str(repository.parent), "XDG_CONFIG_HOME": str(repository.parent)}
    call(sandbox.installers(), "-m", "comfy_cli", "--skip-prompt", "node", "pack", cwd=repository, **quiet)
    return zipfile.ZipFile(repository / "node.zip")


def clone(request, host):
    call("git", "clone", request.getfixturevalue("repository").as_uri(), cwd=host / "custom_nodes")


def registry(request, host):
    request.getfixturevalue("archive").extractall(host / "custom_nodes" / "comfyui-tiara")


def manager(request, host):
    settings = host / "user" / "__manager" / "config.ini"
    settings.parent.mkdir(parents=True)
    settings.write_text("[default]\nnetwork_mode = offline\nuse_uv = False\n")
    url, python = request.getfixturevalue("repository").as_uri().replace("///", "//localhost/"), sandbox.installers()
    said = call(python, "-m", "cm_cli", "install", url, "--mode", "local", cwd=host, COMFYUI_PATH=str(host))
    assert "[INSTALLED]" in said
    installed = call(python, "-m", "pip", "freeze", cwd=host)
    assert "opencv-python-headless==" in installed and "torch==" not in installed


@pytest.mark.parametrize("install", [clone, registry, manager])
def test_an_installed_pack_runs_the_demo(request, tmp_path, install):
    host = tmp_path / "Comfy UI"
    theirs = {"custom_nodes", "models", "user", "input", "output", "temp", ".git"}
    shutil.copytree(
        sandbox.comfyui(), host, ignore=lambda folder, _: theirs if folder == str(sandbox.comfyui()) else ()
    )
    (host / "custom_nodes").mkdir()
    install(request, host)
    (pack,) = (host / "custom_nodes").iterdir()
    with Server(tmp_path / "data", *ON_CPU, packs=(), host=host) as server:
        assert "demo_story" in server.request("/workflow_templates")[pack.name]
        assert f"/extensions/{pack.name}/main.js" in server.request("/extensions")
        video = server.video(server.run(server.graph(pack / "workflows" / "demo_story.json")))
    with av.open(str(video)) as container:
        assert container.streams.video[0].frames == 241
    assert str(sandbox.PACKS) not in server.log.read_text()


def test_shipped_code_starts_no_process_and_runs_no_text(archive):
    sources = {name: archive.read(name).decode() for name in archive.namelist() if name.endswith((".py", ".js"))}
    assert {name.split("/")[0] for name in sources} == {"__init__.py", "nodes", "tiara", "js"}
    for name, source in sources.items():
        assert not re.search(r"subprocess|\b(eval|exec|system|popen)\(|innerHTML|\bpip\b", source), name
        if name.endswith(".py"):
            ast.parse(source, feature_version=(3, 10))


def test_requirements_agree_and_leave_torch_alone():
    listed = [line for line in (sandbox.ROOT / "requirements.txt").read_text().splitlines() if line[0] != "#"]
    project = tomllib.loads((sandbox.ROOT / "pyproject.toml").read_text())["project"]
    assert listed == project["dependencies"] and not any("torch" in line for line in listed)
    assert f"## {project['version']}\n" in (sandbox.ROOT / "CHANGELOG.md").read_text()


def test_loading_the_pack_needs_no_network_and_no_slow_library():
    program = """
import sys, comfyui_tiara.benchmarks.host, nodes
before = set(sys.modules)
def refuse(event, _):
    assert event not in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen"), event
sys.addaudithook(refuse)
import comfyui_tiara.nodes
print(*{name.split(".")[0] for name in set(sys.modules) - before})
"""
    added = call(sandbox.PYTHON, "-c", program, cwd=sandbox.SANDBOX, **sandbox.environment()).split()
    assert "comfyui_tiara" in added and not {"cv2", "matplotlib", "transformers"} & set(added)
