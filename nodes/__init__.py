"""Node schemas. Saved workflows depend on ids, input names and widget order: only ever append."""

from comfy_api.latest import ComfyExtension, io

from ..tiara.host.report import running_server
from . import demo, long_sampler, measures, patches, previews, prompts, samplers, story, takes, video


class Extension(ComfyExtension):
    async def on_load(self) -> None:
        if server := running_server():
            previews.register(server.routes)

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            node
            for group in (patches, story, prompts, long_sampler, samplers, takes, video, measures, demo)
            for node in group.NODES
        ]
