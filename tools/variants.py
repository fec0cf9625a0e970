"""Edits a workflow in API format: sets its prompt and seed, takes our nodes out or puts them in, and measures it."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import count
from typing import Any

from ..tiara.prompts.script import parse
from .client import Graph

SAMPLERS = ("TiARA_QueueSampler", "TiARA_HistorySampler")
PATCHES = ("TiARA_Attention", "TiARA_WindowFusion", "TiARA_RandomizedBlending")
SAVERS = {"SaveVideo": "video"} | dict.fromkeys(["SaveWEBM", "SaveAnimatedWEBP", "VHS_VideoCombine"], "images")
ASK_FOR_BASELINE = "Build the graph to compare with yourself, and give it with --baseline."


def _upstream(graph: Graph, link: Any, only: tuple[str, ...] = ()) -> Iterator[str]:
    """The ids of the node behind a link and of all that feed it, through any input or `only` these."""
    seen, waiting = set(), [link]
    while waiting:
        if isinstance(link := waiting.pop(), list) and link[0] not in seen:
            seen.add(link[0])
            yield link[0]
            waiting += [value for name, value in graph[link[0]]["inputs"].items() if name in only or not only]


def _inputs(graph: Graph, *kinds: str) -> list[dict[str, Any]]:
    return [node["inputs"] for node in graph.values() if node["class_type"] in kinds]


def _add(graph: Graph, kind: str, /, **inputs: Any) -> list[Any]:
    name = next(f"added {number}" for number in count() if f"added {number}" not in graph)
    graph[name] = {"class_type": kind, "inputs": inputs}
    return [name, 0]


def _rewire(graph: Graph, old: str, new: Any, slot: int = 0) -> None:
    for node in graph.values():
        node["inputs"] = {name: new if value == [old, slot] else value for name, value in node["inputs"].items()}


def _saver(graph: Graph) -> str:
    savers = [name for name, node in graph.items() if node["class_type"] in SAVERS]
    if len(savers) != 1:
        raise ValueError(f"The workflow must save one video, with one of {', '.join(SAVERS)}; it saves {len(savers)}.")
    return savers[0]


def pruned(graph: Graph) -> Graph:
    """A copy with only what the saved video needs."""
    return deepcopy({name: graph[name] for name in _upstream(graph, [_saver(graph), 0])})


def prompted(graph: Graph, prompt: str, seed: int) -> Graph:
    graph = pruned(graph)
    for node in graph.values():
        node["inputs"] |= dict.fromkeys(node["inputs"].keys() & {"seed", "noise_seed"}, seed)
    if scripts := _inputs(graph, "TiARA_PromptOrganize") or _inputs(graph, "TiARA_PromptSplit", "TiARA_Story"):
        for inputs in scripts:
            inputs["script"] = prompt
        return graph
    positives = [node["inputs"].get("positive") for node in graph.values()]
    positives += [inputs["conditioning"] for inputs in _inputs(graph, "BasicGuider")]
    reached = {name for link in positives for name in _upstream(graph, link, ("positive", "conditioning"))}
    if not (encoders := _inputs({name: graph[name] for name in reached}, "CLIPTextEncode")) or len(encoders) > 1:
        raise ValueError("The prompt must enter through Story, Prompt Split or one CLIP Text Encode on positive.")
    if len(parse(prompt, 16).prompts) > 1:
        raise ValueError(f"This workflow takes one prompt, but this is a story: {prompt[:80]}. Use Prompt Split in it.")
    encoders[0]["text"] = prompt
    return graph


def with_tiara(graph: Graph) -> Graph:
    graph = deepcopy(graph)
    for inputs in [
        node["inputs"] for node in graph.values() if {"model", "positive"} <= node["inputs"].keys()
    ] + _inputs(graph, "BasicGuider"):
        inputs["model"] = _add(graph, "TiARA_Attention", model=inputs["model"], alpha=4.0, corner_strength=4.0)
    return graph


def _bypassed(graph: Graph, *kinds: str) -> Graph:
    graph = deepcopy(graph)
    for name in [name for name, node in graph.items() if node["class_type"] in kinds]:
        _rewire(graph, name, graph[name]["inputs"]["model"])
    return graph


def without_methods(graph: Graph) -> Graph:
    """The paper's baseline: the same sampler, with no TiARA, and a cut from prompt to prompt."""
    graph = _bypassed(graph, "TiARA_Attention")
    for inputs in _inputs(graph, "TiARA_PromptAlign"):
        inputs["padding"] = "none"
    for inputs in _inputs(graph, "TiARA_PromptBlend"):
        inputs |= {"method": "switch", "blend_on": "encoder_output"}
    return pruned(graph)


def stock(graph: Graph, prompt: str) -> Graph:
    """KSampler with ComfyUI's context windows, FreeNoise and a prompt for each window, in place of our nodes."""
    if _inputs(graph, *PATCHES[1:], "TiARA_PromptKeyframe", "TiARA_LongSampler", "TiARA_Story"):
        raise ValueError(
            f"Story, Long Sampler, Window Fusion, Randomized Blending and Prompt Keyframe have no stock form. {ASK_FOR_BASELINE}"
        )
    graph = _bypassed(graph, "TiARA_Attention")
    kinds = " ".join(node["class_type"] for node in graph.values())
    for name, node in list(graph.items()):
        inputs = node["inputs"]
        if node["class_type"] == "TiARA_PromptSplit":
            _rewire(graph, name, inputs["fps"], slot=3)
        elif node["class_type"] == "TiARA_PromptBlend":
            align = graph[inputs["prompts"][0]]["inputs"]
            style = graph[align["script"][0]]["inputs"].get("style", "")
            prompts = parse(prompt, 16, style=style if isinstance(style, str) else "").prompts
            texts = [each.text for each in prompts]
            joined, *rest = (_add(graph, "CLIPTextEncode", clip=align["clip"], text=text) for text in texts)
            for other in rest:
                joined = _add(graph, "ConditioningCombine", conditioning_1=joined, conditioning_2=other)
            _rewire(graph, name, joined)
            _rewire(graph, name, inputs.get("model"), slot=2)
    for node in list(graph.values()):
        inputs = node["inputs"]
        if "ContextWindows" in node["class_type"]:
            inputs["split_conds_to_windows"] = True
        elif node["class_type"] in SAMPLERS:
            unusual = any(word in kinds for word in ("ADE_", "SVD", "Cosmos", "Mochi"))
            if unusual or inputs.keys() & {"start_latent", "low_noise_model", "keyframes", "sampler", "sigmas"}:
                raise ValueError(
                    f"This model, or a second model, start latent, keyframes, solver or sigmas, has no stock form here. {ASK_FOR_BASELINE}"
                )
            if inputs.get("length") or not inputs["window"]:
                raise ValueError(f"Context windows need the sampler's window set, and its length 0. {ASK_FOR_BASELINE}")
            windows = _add(
                graph, "LTXVContextWindows" if "LTXV" in kinds else "WanContextWindowsManual", model=inputs["model"],
                context_length=inputs["window"], context_overlap=inputs["window"] * 3 // 7,
                context_schedule="standard_uniform", context_stride=1, closed_loop=False, fuse_method="pyramid",
                freenoise=True, retain_first_frame=False, split_conds_to_windows=True,
            )  # fmt: skip
            kept = {key: inputs[key] for key in ("positive", "negative", "latent_image", "seed", "steps", "cfg")}
            solver = {
                "sampler_name": "euler_ancestral" if inputs.get("eta", 0) > 0 else "euler",
                "scheduler": inputs.get("scheduler", "simple"),
                "denoise": inputs.get("denoise", 1.0),
            }
            node.update(class_type="KSampler", inputs=kept | solver | {"model": windows})
    return pruned(graph)


def measured(graph: Graph, prompt: str, subject_model: str, clip_model: str) -> tuple[Graph, str]:
    """The graph with a Measure node on the saved clip, and that node's id."""
    graph, saver = deepcopy(graph), graph[_saver(graph)]
    clip, splits = (
        SAVERS[saver["class_type"]],
        [name for name in graph if graph[name]["class_type"] == "TiARA_PromptSplit"],
    )
    inputs = {clip: saver["inputs"][clip], "subject_model": subject_model, "clip_model": clip_model}
    if clip_model:
        inputs["script"] = [splits[0], 1] if splits else prompt
    return graph, _add(graph, "TiARA_Measure", **inputs)[0]
