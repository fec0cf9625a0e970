"""Starts the sandbox's ComfyUI on loopback. Standard library only."""

import json
import socket
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import sandbox
from .client import Client

START_TIMEOUT = 300
ON_CPU = ("--cpu", "--use-pytorch-cross-attention")


class Server(Client):
    def __init__(
        self,
        folder: Path,
        *options: str,
        port: int = 0,
        packs: Sequence[Path] = (sandbox.PACKS,),
        host: Path | None = None,
    ) -> None:
        """All that the server writes goes into `folder`, so a ComfyUI named by COMFYUI_PATH stays as it is."""
        if not port:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port = probe.getsockname()[1]
        super().__init__(f"http://127.0.0.1:{port}")
        self.output, self.log = folder / "output", folder / "server.log"
        for name in ("input", "output", "user"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        paths = folder / "paths.yaml"
        kinds = ("checkpoints", "diffusion_models", "text_encoders", "vae", "animatediff_models")
        models = dict.fromkeys(kinds, str(folder / "models"))
        paths.write_text(json.dumps({"tiara": {"custom_nodes": "\n".join(map(str, packs))} | models}))
        self.command = [
            str(sandbox.PYTHON), str((host or sandbox.comfyui()) / "main.py"), "--listen", "127.0.0.1", "--port", str(port),
            "--disable-api-nodes", "--database-url", "sqlite:///:memory:", "--extra-model-paths-config", str(paths),
            "--temp-directory", str(folder), *(f"--{name}-directory={folder / name}" for name in ("input", "output", "user")),
            *options,
        ]  # fmt: skip

    def __enter__(self) -> "Server":
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=subprocess.STDOUT)
        try:
            deadline = time.monotonic() + START_TIMEOUT
            while self.process.poll() is None and time.monotonic() < deadline:
                try:
                    self.request("/system_stats")
                    return self
                except OSError:
                    time.sleep(0.2)
            raise RuntimeError(f"ComfyUI did not start:\n{self.log.read_text(errors='replace')[-3000:]}")
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def video(self, outputs: dict[str, Any]) -> Path:
        saved = next(output["images"][0] for output in outputs.values() if any(output.get("animated", ())))
        return self.output / saved["subfolder"] / saved["filename"]
