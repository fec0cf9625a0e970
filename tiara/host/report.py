"""Tells the user what happened."""

import html
import logging
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from comfy_execution.utils import get_executing_context
from comfyui_version import __version__


def running_server() -> Any:
    """None if a script uses the nodes with no server."""
    return getattr(getattr(sys.modules.get("server"), "PromptServer", None), "instance", None)


@dataclass(frozen=True)
class Running:
    """The node that the server is running, and what was queued."""

    node: str
    prompt_id: str
    graph: dict[str, Any]  # in the API format
    workflow: str | None  # its id, if a browser queued it


def running() -> Running | None:
    context, server = get_executing_context(), running_server()
    if not (context and server):
        return None
    for _, prompt_id, graph, extras, *_ in server.prompt_queue.get_current_queue_volatile()[0]:
        if prompt_id == context.prompt_id and context.node_id in graph:
            workflow = (extras.get("extra_pnginfo") or {}).get("workflow")
            return Running(
                context.node_id, prompt_id, graph, workflow.get("id") if isinstance(workflow, dict) else None
            )
    return None


def send(event: str, message: dict[str, Any]) -> None:
    """From the node that is running, to the panels of the browser that queued it."""
    if (server := running_server()) and (queued := running()):
        server.send_sync(event, message | {"workflow": queued.workflow, "node": queued.node}, server.client_id)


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
        text = html.escape("\n".join(shown), quote=False)
        server.send_progress_text(text, context.node_id, server.client_id)
        send("tiara.notices", {"text": text, "notices": list(shown)})


class HostChanged(RuntimeError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what}, so the result would be wrong. ComfyUI {__version__}, or another node pack, runs this model in a "
            "way that ComfyUI-TiARA does not know. Update ComfyUI-TiARA, or remove other nodes that patch the model."
        )
