"""The prompts in ComfyUI's official video templates, read from their package."""

import importlib.resources
import json
from pathlib import Path

FOLDER = Path(str(importlib.resources.files("comfyui_workflow_templates_json"))) / "templates"
NAMES = (Path(__file__).parent / "data" / "official_templates.txt").read_text("utf-8").split()
_HOLD_PROMPTS = ("CLIPTextEncode", "PrimitiveStringMultiline", "MiniMaxH3ImageToVideo", "TextGenerateLTX2Prompt")


def prompts_of(name):
    """Those on the graph itself come before those inside its subgraphs."""
    workflow = json.loads((FOLDER / f"{name}.json").read_bytes())
    subgraphs = workflow.get("definitions", {}).get("subgraphs", [])
    kinds = {*_HOLD_PROMPTS, *(subgraph["id"] for subgraph in subgraphs)}
    return [
        value
        for graph in (workflow, *subgraphs)
        for node in graph["nodes"]
        if node["type"] in kinds and "JSON" not in node.get("title", "")
        for value in node.get("widgets_values") or ()
        if isinstance(value, str) and len(value) > 30 and not value.endswith(".safetensors")
    ]
