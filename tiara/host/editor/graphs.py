"""What a graph in the API format tells about a sampler's next run."""

from collections.abc import Iterable
from typing import Any

import folder_paths
from comfy_api.internal import first_real_override
from comfy_execution.graph import DynamicPrompt
from comfy_execution.graph_utils import is_link

import nodes

from ...prompts.script import Script
from ..models import Family
from ..sampler import identity, upstream
from ..sampler.place import Place

Graph = dict[str, Any]

SAMPLERS = ("TiARA_LongSampler", "TiARA_QueueSampler")
# The outputs that change with a script: (those with its prompts, the one with its length)
SCRIPT_OUTPUTS = {"TiARA_Story": ((1, 2), 3), "TiARA_PromptSplit": ((0, 1), 2)}
SEEDS = {"seed", "noise_seed"}


def frames_output(kind: str, script: Script, family: Family) -> int:
    return family.grid.frames_covering(script.frames) if kind == "TiARA_Story" else script.frames


def feeding(graph: Graph, node: str) -> Graph:
    """A node and all that feed it."""
    return dict(upstream.nodes(DynamicPrompt(graph), node))


def samplers_of(graph: Graph, script: str) -> list[str]:
    """Those that read a script's node, in the order in which they run."""
    fed = {key: feeding(graph, key) for key, node in graph.items() if node["class_type"] in SAMPLERS}
    return sorted((key for key in fed if script in fed[key]), key=lambda key: len(fed[key]))


def is_sampler(node: dict[str, Any]) -> bool:
    return (
        not node["inputs"].keys().isdisjoint({"latent_image", "sigmas", "steps"})
        and "LATENT" in _class(node).RETURN_TYPES
    )


def is_fed_by(graph: Graph, node: str, sampler: str) -> bool:
    """With no other sampler between."""
    between = feeding(graph, node) if node in graph else {}
    later = (key for key, own in between.items() if key != sampler and is_sampler(own))
    return sampler in between and not any(sampler in feeding(graph, key) for key in later)


def changes(old: Graph, new: Graph, sampler: str, script: str) -> set[str]:
    """The names of the inputs that differ upstream of a sampler, apart from the script's text."""

    def values(graph: Graph) -> dict[tuple[str, str], Any]:
        own = feeding(graph, sampler).items()
        found = {(key, name): value for key, node in own for name, value in node["inputs"].items()}
        if not is_link(found.get((script, "script"))):
            found.pop((script, "script"), None)
        return found | {(key, "class_type"): node["class_type"] for key, node in own}

    before, after = values(old), values(new)
    return {key[1] for key in before.keys() | after.keys() if before.get(key) != after.get(key)}


def readers(graph: Graph, sampler: str, script: str, slots: Iterable[int]) -> dict[str, list[str]]:
    """The nodes upstream of a sampler, and itself, that depend on these outputs; each with the inputs by which it does."""
    fed, sources, found = feeding(graph, sampler), [[script, slot] for slot in slots], dict[str, list[str]]()
    for key in sorted(fed, key=lambda key: len(feeding(graph, key))):
        links = {name: value for name, value in fed[key]["inputs"].items() if is_link(value)}
        if names := [name for name, link in links.items() if link in sources or link[0] in found]:
            found[key] = names
    return found


def _class(node: dict[str, Any]) -> Any:
    return nodes.NODE_CLASS_MAPPINGS[node["class_type"]]


def is_foreign(node: dict[str, Any]) -> bool:
    """Whether it comes from a third pack."""
    is_stock = not (getattr(_class(node), "RELATIVE_PYTHON_MODULE", None) or "").startswith("custom_nodes")
    return not (is_stock or node["class_type"].startswith("TiARA_"))


def reads_text(node: dict[str, Any]) -> bool:
    """Whether it may make something of a conditioning's text, where most nodes only add to a conditioning."""
    return is_foreign(node) or node["class_type"].startswith("Conditioning") or "MODEL" in _class(node).RETURN_TYPES[:1]


def _input_files(node: dict[str, Any]) -> list[tuple[int, int]]:
    """Of a node that tells the host when it has changed, as those that load pictures, sounds and videos do."""
    names = (value for value in node["inputs"].values() if isinstance(value, str) and len(value) < 250)
    present = filter(folder_paths.exists_annotated_filepath, names)
    return list(filter(None, (identity.stamp(folder_paths.get_annotated_filepath(name)) for name in present)))


def _tells_of_changes(node: dict[str, Any]) -> bool:
    kind = _class(node)
    is_v3 = hasattr(kind, "GET_BASE_CLASS")
    return bool(first_real_override(kind, "fingerprint_inputs")) if is_v3 else hasattr(kind, "IS_CHANGED")


def changes_unseen(node: dict[str, Any]) -> bool:
    """Whether its result may change while its inputs and their files do not."""
    return _tells_of_changes(node) and (is_foreign(node) or not _input_files(node))


def files(graph: Graph, sampler: str, lora_names: Iterable[str]) -> list[Any]:
    """The size and date of the models, pictures and sounds that a sampler reads, and of a script's LoRAs."""
    loaders = filter(_tells_of_changes, feeding(graph, sampler).values())
    return [
        Place(DynamicPrompt(graph), sampler).model_files(),
        sorted(stamp for node in loaders for stamp in _input_files(node)),
        {name: identity.stamp(folder_paths.get_full_path("loras", name) or "") for name in lora_names},
    ]
