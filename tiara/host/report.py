"""Tells the user what happened."""

import html
import logging
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from comfy_execution.utils import get_executing_context
from comfyui_version import __version__


def running_server() -> Any:
    """None if a script uses the nodes with no server."""
    return getattr(getattr(sys.modules.get("server"), "PromptServer", None), "instance", None)


@lru_cache(1)
def _shown_on(context: object) -> list[str]:
    return []


def notify(notices: Sequence[str]) -> None:
    """Shows text on the node that is running, below its earlier notices, and in the log."""
    context = get_executing_context()
    shown = _shown_on(context) if context else []
    fresh = [notice for notice in notices if notice not in shown]
    if not fresh:
        return
    shown += fresh
    logging.warning("[TiARA] %s", "\n".join(fresh))
    if context and (server := running_server()):
        # The front end reads this text as HTML, and notices quote the user's.
        server.send_progress_text(html.escape("\n".join(shown), quote=False), context.node_id, server.client_id)


class HostChanged(RuntimeError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what}, so the result would be wrong. ComfyUI {__version__}, or another node pack, runs this model in a "
            "way that ComfyUI-TiARA does not know. Update ComfyUI-TiARA, or remove other nodes that patch the model."
        )
