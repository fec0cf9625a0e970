"""Ways to make a long video on the demo model, as data, and how each runs on the host's nodes and ours."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from ..tools.training import world
from .host import ksampler, node
from .stories import Story

LATENTS = (world.FRAMES + 3) // 4


@dataclass(frozen=True)
class Method:
    sampler: str  # truth, long, windows, chained, queue or history
    settings: dict[str, Any] = field(default_factory=dict)
    tiara: dict[str, Any] | None = None
    blend: str = "switch"  # each frame gets the prompt in force
    padding: str = "none"

    def with_tiara(self, **settings: Any) -> "Method":
        return replace(self, tiara=settings)

    def with_blend(self, blend: str = "promptblend", padding: str = "repeat") -> "Method":
        return replace(self, blend=blend, padding=padding)

    def but(self, **settings: Any) -> "Method":
        return replace(self, settings=self.settings | settings)

    def sample(self, model: Any, clip: Any, vae: Any, story: Story, seed: int, count: int) -> Tensor:
        from ..nodes import patches, prompts, samplers

        if self.sampler == "truth":
            return vae.encode(story.render().movedim(0, -1) / 2 + 0.5).expand(count, -1, -1, -1, -1)
        negative, *texts = (clip.encode_from_tokens_scheduled(clip.tokenize(text)) for text in ("", *story.prompts))
        empty = torch.zeros(count, 16, (story.frames + 3) // 4, 8, 8)
        model = model if self.tiara is None else node(patches.Attention, model=model, **self.tiara)
        if self.sampler == "windows":
            return _windows(model, texts, negative, empty, seed, **self.settings)
        if self.sampler == "chained":
            return _chained(model, texts, negative, empty, seed, **self.settings)
        script = node(prompts.PromptSplit, script=story.script)
        aligned = node(prompts.PromptAlign, clip=clip, script=script, padding=self.padding)
        positive, latent = node(prompts.PromptBlend, prompts=aligned, method=self.blend), {"samples": empty}
        if self.sampler == "long":
            return ksampler(model, positive, negative, latent, seed, **self.settings)["samples"]
        kind = {"queue": samplers.QueueSampler, "history": samplers.HistorySampler}[self.sampler]
        inputs = {"model": model, "positive": positive, "negative": negative, "latent_image": latent}
        return node(kind, **inputs, seed=seed, window=world.FRAMES, **self.settings)["samples"]


def _windows(
    model: Any, texts: list[Any], negative: Any, empty: Tensor, seed: int, overlap: int, schedule: str, **settings: Any
) -> Tensor:
    """ComfyUI's context windows, with FreeNoise and a prompt for each window."""
    from comfy_extras.nodes_context_windows import WanContextWindowsManualNode

    windows = {"context_length": world.FRAMES, "context_overlap": overlap, "context_schedule": schedule}
    model = node(WanContextWindowsManualNode, model=model, split_conds_to_windows=True, **windows)
    handler = model.model_options["context_handler"]
    evaluate = handler.evaluate_context_windows

    def batched(run: Any, inner: Any, x: Tensor, conds: Any, sigma: Tensor, *rest: Any, **more: Any) -> Any:
        """The host takes the timesteps of a batch for those of frames, and fails."""
        return evaluate(lambda *call: run(*call[:3], sigma, call[4]), inner, x, conds, sigma[:1], *rest, **more)

    handler.evaluate_context_windows = batched
    return ksampler(model, [text[0] for text in texts], negative, {"samples": empty}, seed, **settings)["samples"]


def _chained(
    model: Any, texts: list[Any], negative: Any, empty: Tensor, seed: int, overlap: int, **settings: Any
) -> Tensor:
    """Clip after clip, each with the last one's final latents masked in, so with no round trip through the VAE."""
    video, length, done = empty.clone(), empty.shape[2], 0
    while done < length:
        start = max(0, min(done - overlap // 4, length - LATENTS))
        mask = (torch.arange(start, start + LATENTS) >= done).float().view(1, 1, -1, 1, 1).expand(-1, -1, -1, 8, 8)
        latent = {"samples": video[:, :, start : start + LATENTS].clone(), "noise_mask": mask}
        text = texts[(done + start + LATENTS) // 2 * len(texts) // length]
        clip = ksampler(model, text, negative, latent, seed * length + start, **settings)["samples"]
        video[:, :, done : start + LATENTS], done = clip[:, :, done - start :], start + LATENTS
    return video
