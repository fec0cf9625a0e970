"""Ways to make a long video on the demo model, as data, and how each runs on the host's nodes and ours."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from ..tools.training import world
from . import peers
from .host import node
from .peers import Task
from .stories import Story

LATENTS = (world.FRAMES + 3) // 4


@dataclass(frozen=True)
class Method:
    sampler: str  # truth; the peers windows and chain; our queue and history
    settings: dict[str, Any] = field(default_factory=dict)
    tiara: dict[str, Any] | None = None
    blend: str = "switch"  # each frame gets the prompt in force
    padding: str = "none"  # one of Prompt Align's, or "by position", which it does not offer

    def with_tiara(self, **settings: Any) -> "Method":
        return replace(self, tiara=settings)

    def with_blend(self, blend: str = "interpolate", padding: str = "repeat") -> "Method":
        """By default, as Story does."""
        return replace(self, blend=blend, padding=padding)

    def but(self, **settings: Any) -> "Method":
        return replace(self, settings=self.settings | settings)

    def sample(self, model: Any, clip: Any, vae: Any, story: Story, seed: int, count: int) -> Tensor:
        """Image-to-video weights get the true first frame."""
        truth = vae.encode(story.render().movedim(0, -1) / 2 + 0.5)
        if self.sampler == "truth":
            return truth
        negative, *texts = (clip.encode_from_tokens_scheduled(clip.tokenize(text)) for text in ("", *story.prompts))
        task = Task(model, vae, texts, negative, torch.zeros(count, *truth.shape[1:]), LATENTS, seed)
        if model.model.model_config.unet_config["in_dim"] > 16:
            grey = vae.encode(torch.full((1, world.SIDE, world.SIDE, 3), 0.5))
            task = replace(task, picture=truth[:, :, :1], grey=grey)
        return self.run(task, self._positive(clip, story) if self.sampler in ("queue", "history") else None)

    def run(self, task: Task, positive: Any) -> Tensor:
        """Our samplers read `positive`, and the peers the task's prompts."""
        from ..nodes import patches, samplers

        if self.tiara is not None:
            task = replace(task, model=node(patches.Attention, model=task.model, **self.tiara))
        if self.sampler == "windows":
            return peers.windows(task, **self.settings)
        if self.sampler == "chain":
            return peers.chain(task, **self.settings)
        negative, empty = task.negative, task.empty
        inputs = {"model": task.model, "seed": task.seed, "window": 4 * task.window - 3} | self.settings
        if task.picture is not None:
            positive, negative = (task.with_pictures(each, task.picture, task.window) for each in (positive, negative))
            inputs["length"], empty = 4 * empty.shape[2] - 3, empty[:, :, : task.window]
        inputs |= {"positive": positive, "negative": negative, "latent_image": {"samples": empty}}
        if self.sampler == "history":
            return node(samplers.HistorySampler, **inputs)["samples"]
        return node(samplers.QueueSampler, **{"vae": task.vae} | inputs)["samples"]

    def _positive(self, clip: Any, story: Story) -> Any:
        from ..nodes import prompts

        script = node(prompts.PromptSplit, script=story.script)
        is_offered = self.padding != "by position"
        aligned = node(prompts.PromptAlign, clip=clip, script=script, padding=self.padding if is_offered else "none")
        if not is_offered:
            aligned = replace(aligned, scenes=[replace(scene, is_padded=True) for scene in aligned.scenes])
        return node(prompts.PromptBlend, prompts=aligned, method=self.blend, start_percent=0.1, end_percent=0.3)
