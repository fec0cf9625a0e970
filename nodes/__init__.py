"""Node schemas. Saved workflows depend on ids, input names and widget order: only ever append."""

from comfy_api.latest import ComfyExtension, io

from . import demo, measures, patches, prompts, samplers, video


class Extension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [node for group in (patches, prompts, samplers, video, measures, demo) for node in group.NODES]
