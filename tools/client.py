"""Runs graphs on a ComfyUI server. Standard library only."""

import json
import time
import urllib.error
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

Graph = dict[str, dict[str, Any]]  # the API format

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Client:
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")

    def request(self, path: str, body: Any = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        try:
            with _direct.open(
                urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"})
            ) as reply:
                return json.loads(reply.read() or "null")
        except urllib.error.HTTPError as error:
            raise RuntimeError(f"ComfyUI refused the request: {error.read().decode()}") from None

    def queue(self, graph: Graph) -> str:
        return self.request("/prompt", {"prompt": graph})["prompt_id"]

    def wait(self, job: str) -> dict[str, Any]:
        """Each node's UI output. Raises the error of a node that failed."""
        while not (entry := self.request(f"/history/{job}").get(job)):
            time.sleep(0.1)
        for kind, detail in entry["status"]["messages"]:
            if kind in ("execution_error", "execution_interrupted"):
                raise RuntimeError(f"{detail['node_type']}: {detail.get('exception_message', 'cancelled')}")
        return entry["outputs"]

    def run(self, graph: Graph) -> dict[str, Any]:
        return self.wait(self.queue(graph))

    def graph(self, workflow: Path) -> Graph:
        """A saved workflow in the form that the server runs, as the front end would send it."""
        saved = json.loads(workflow.read_bytes())
        if "nodes" not in saved:
            return saved
        sources = {link[0]: [str(link[1]), link[2]] for link in saved["links"]}
        graph = {}
        for node in saved["nodes"]:
            if node["type"] not in ("Note", "MarkdownNote"):
                schema = self.request(f"/object_info/{quote(node['type'], safe='')}").get(node["type"])
                if not schema or node.get("mode"):
                    raise RuntimeError(
                        f"{node['type']} is bypassed, muted, not installed or known only to the browser. "
                        "Save the workflow with Export (API), and give that file."
                    )
                values = node.get("widgets_values") or []
                inputs = (
                    values
                    if isinstance(values, dict)
                    else dict(zip(widget_names(schema, values), values, strict=False))
                )
                inputs.pop("", None)
                inputs |= {slot["name"]: sources[slot["link"]] for slot in node.get("inputs", []) if slot.get("link")}
                graph[str(node["id"])] = {"class_type": node["type"], "inputs": inputs}
        return graph


def widget_names(schema: dict[str, Any], values: Sequence[Any] = ()) -> list[str]:
    """A node's inputs in the order of its saved values. The control after a seed has an empty name.

    A choice among `values` may bring inputs of its own, which follow it.
    """
    names: list[str] = []

    def add(inputs: dict[str, Any], prefix: str) -> None:
        for name, spec in (inputs.get("required", {}) | inputs.get("optional", {})).items():
            options = spec[1] if len(spec) > 1 else {}
            kind = options.get("widgetType", spec[0])
            is_widget = isinstance(kind, list) or kind in ("INT", "FLOAT", "STRING", "BOOLEAN") or "COMBO" in kind
            if not is_widget or options.get("forceInput"):
                continue
            value = values[len(names)] if len(names) < len(values) else None
            names.extend([prefix + name, ""] if options.get("control_after_generate") else [prefix + name])
            for option in options["options"] if "DYNAMICCOMBO" in kind else ():
                if option["key"] == value:
                    add(option["inputs"], f"{prefix}{name}.")

    add(schema["input"], "")
    return names
