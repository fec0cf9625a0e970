"""Writes the paper's Table 1 for a workflow and a list of prompts, with and without our nodes."""

import argparse
import json
import sys
from itertools import product
from pathlib import Path
from statistics import fmean, stdev

from . import variants
from .client import Client, Graph
from .prompt_list import read_prompts

COLUMNS = {
    "subject_consistency": "SC",
    "background_consistency": "BC",
    "temporal_flickering": "TF",
    "motion_smoothness": "MS",
    "clip_temp": "CTS",
    "warping_error": "WE",
    "imaging_quality": "IQ",
    "clip_score": "CS",
    "motion": "motion",
}


def options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("run.py compare", description=__doc__)
    parser.add_argument("workflow", type=Path, help="saved, or exported in API format")
    parser.add_argument(
        "prompts", type=Path, help="a UTF-8 text or CSV file with one video on each line; | separates its prompts"
    )
    parser.add_argument("--server", help="your running ComfyUI, such as 127.0.0.1:8188; the sandbox by default")
    parser.add_argument("--baseline", type=Path, help="a workflow to compare with, in place of the derived ones")
    parser.add_argument("--seeds", type=int, default=1, help="videos for each line")
    parser.add_argument("--subject-model", default="", help="for SC, such as facebook/dino-vitb16")
    parser.add_argument("--clip-model", default="", help="for BC, CTS, IQ and CS, such as openai/clip-vit-base-patch32")
    return parser


def _rows(workflow: Graph, baseline: Graph | None, prompt: str, seed: int) -> dict[str, Graph]:
    given = variants.prompted(workflow, prompt, seed)
    if baseline:
        return {"baseline": variants.prompted(baseline, prompt, seed), "workflow": given}
    kinds = {node["class_type"] for node in given.values()}
    if kinds & {"TiARA_Story", "TiARA_LongSampler"} and "TiARA_PromptBlend" not in kinds:  # as Make long leaves it
        steadied = given if "TiARA_Attention" in kinds else variants.with_tiara(given)
        return {"without TiARA Attention": variants.without_methods(given), "with TiARA Attention": steadied}
    if not kinds & {*variants.SAMPLERS, *variants.PATCHES, "TiARA_PromptBlend"}:
        return {"without our nodes": given, "with TiARA Attention": variants.with_tiara(given)}
    rows = {"without our nodes": variants.stock(given, prompt)}
    if kinds & {*variants.SAMPLERS} and kinds & {"TiARA_Attention", "TiARA_PromptBlend"}:
        rows["our sampler alone"] = variants.without_methods(given)
    return rows | {"with our nodes": given}


def _cell(name: str, values: list[float]) -> str:
    digits = 4 if name == "warping_error" else 2
    return f"{fmean(values):.{digits}f}" + (f" ± {stdev(values) / len(values) ** 0.5:.{digits}f}" if values[1:] else "")


def table(client: Client, chosen: argparse.Namespace) -> str:
    prompts = read_prompts(chosen.prompts)
    if not prompts or chosen.seeds < 1:
        raise ValueError(f"There is nothing to run. Put a prompt in {chosen.prompts}, and use at least one seed.")
    workflow, baseline = client.graph(chosen.workflow), chosen.baseline and client.graph(chosen.baseline)
    runs = [(prompt, _rows(workflow, baseline, prompt, seed)) for prompt, seed in product(prompts, range(chosen.seeds))]
    found: dict[str, list[dict]] = {}
    for number, (prompt, rows) in enumerate(runs, 1):
        for name, graph in rows.items():
            graph, measure = variants.measured(graph, prompt, chosen.subject_model, chosen.clip_model)
            found.setdefault(name, []).append(last := json.loads(client.run(graph)[measure]["text"][0]))
            print(f"{number}/{len(runs)}, {name}:", {key: last[key] for key in COLUMNS if key in last}, file=sys.stderr)
    names = [name for name in COLUMNS if name in last]
    cells = [[f"{len(runs)} videos each", *(COLUMNS[name] + "\\*" * (name in last["stand_ins"]) for name in names)]]
    cells += [["---"] * len(cells[0])]
    cells += [[row, *(_cell(name, [each[name] for each in videos]) for name in names)] for row, videos in found.items()]
    notes = [f"{COLUMNS[name]}: {what}" for name, what in last["stand_ins"].items()]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in cells), "", f"\\* Stand-ins. {'; '.join(notes)}."])
