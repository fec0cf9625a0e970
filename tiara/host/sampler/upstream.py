"""What only the graph can tell about a sampler's inputs."""

import re
from collections.abc import Iterator
from typing import Any

from comfy_execution.graph import DynamicPrompt
from comfy_execution.graph_utils import is_link

_SVI = re.compile(r"(?<![a-z])svi(?![a-uw-z])", re.IGNORECASE)
_SIZED_BY_LATENT = ("LTXVScheduler", "ModelSamplingLTXV")


def nodes(graph: DynamicPrompt, node_id: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """A node and all that feed it, by id. A switch counts for the side that it takes."""
    seen, waiting = set(), [node_id]
    while waiting:
        if (key := waiting.pop()) in seen:
            continue
        seen.add(key)
        yield key, graph.get_node(key)
        inputs = dict(graph.get_node(key)["inputs"])
        switch = inputs.get("switch", "")
        switch = graph.get_node(switch[0])["inputs"].get("value") if is_link(switch) else switch
        if isinstance(switch, bool):
            inputs.pop("on_false" if switch else "on_true", None)
        waiting += [value[0] for value in inputs.values() if is_link(value)]


def loads_svi(graph: DynamicPrompt, node_id: str) -> bool:
    """Whether a LoRA is named as those of Stable Video Infinity 2 Pro are."""
    inputs = (node["inputs"] for _, node in nodes(graph, node_id) if node["inputs"].get("strength_model") != 0)
    names = (value for each in inputs for value in each.values() if isinstance(value, str))
    return any(name.endswith(".safetensors") and _SVI.search(name) and "pro" in name.lower() for name in names)


def check_schedule(graph: DynamicPrompt, node_id: str) -> None:
    """For a latent of several windows. LTX's schedule shifts with the size of a latent, which must be one window's."""
    inputs = graph.get_node(node_id)["inputs"]
    if not is_link(inputs.get("latent_image")):
        return
    making_latent = {key for key, _ in nodes(graph, inputs["latent_image"][0])}
    for key, node in nodes(graph, node_id):
        link = node["inputs"].get("latent", "")
        if (
            node["class_type"] in _SIZED_BY_LATENT
            and key not in making_latent
            and is_link(link)
            and link[0] in making_latent
        ):
            raise ValueError(
                f"{node['class_type']} works out the noise levels from the whole video's size, but the model sees one "
                "window. Connect an EmptyLTXVLatentVideo of one window's length to its latent input."
            )


def encodes_batch_as_clip(graph: DynamicPrompt, node_id: str, name: str) -> bool:
    """Whether an input comes from a batch of pictures through VAE Encode, which takes them for frames of one clip."""
    for kinds in (("VAEEncode", "VAEEncodeTiled"), ("ImageBatch", "BatchImagesNode")):
        link = graph.get_node(node_id)["inputs"].get(name)
        if not is_link(link) or graph.get_node(link[0])["class_type"] not in kinds:
            return False
        node_id, name = link[0], "pixels"
    return True
