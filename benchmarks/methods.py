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
    sampler: str  # truth, long, windows, chained, queue or history; from a picture also last frame
    settings: dict[str, Any] = field(default_factory=dict)
    tiara: dict[str, Any] | None = None
    blend: str = "switch"  # each frame gets the prompt in force
    padding: str = "none"  # one of Prompt Align's, or "by position" or "by shared words", which it does not offer

    def with_tiara(self, **settings: Any) -> "Method":
        return replace(self, tiara=settings)

    def with_blend(self, blend: str = "interpolate", padding: str = "repeat") -> "Method":
        """By default, as Story does."""
        return replace(self, blend=blend, padding=padding)

    def but(self, **settings: Any) -> "Method":
        return replace(self, settings=self.settings | settings)

    def sample(self, model: Any, clip: Any, vae: Any, story: Story, seed: int, count: int) -> Tensor:
        from ..nodes import patches, samplers

        if self.sampler == "truth":
            return vae.encode(story.render().movedim(0, -1) / 2 + 0.5).expand(count, -1, -1, -1, -1)
        negative, *texts = (clip.encode_from_tokens_scheduled(clip.tokenize(text)) for text in ("", *story.prompts))
        empty = torch.zeros(count, 16, (story.frames + 3) // 4, 8, 8)
        model = model if self.tiara is None else node(patches.Attention, model=model, **self.tiara)
        if model.model.model_config.unet_config["in_dim"] > 16:
            return self._from_picture(model, clip, vae, story, seed, count)
        if self.sampler == "windows":
            return _windows(model, texts, negative, empty, seed, **self.settings)
        if self.sampler == "chained":
            return _chained(model, texts, negative, empty, seed, **self.settings)
        positive, latent = self._positive(clip, story), {"samples": empty}
        if self.sampler == "long":
            return ksampler(model, positive, negative, latent, seed, **self.settings)["samples"]
        kind = {"queue": samplers.QueueSampler, "history": samplers.HistorySampler}[self.sampler]
        inputs = {"model": model, "positive": positive, "negative": negative, "latent_image": latent}
        settings = dict(self.settings)
        if share := settings.pop("ancestral_share", None):
            settings["sampler"] = _ancestral_at_first(share)
        return node(kind, **inputs, seed=seed, **settings)["samples"]

    def _positive(self, clip: Any, story: Story) -> Any:
        from ..nodes import prompts

        script = node(prompts.PromptSplit, script=story.script)
        is_offered = not self.padding.startswith("by ")
        aligned = node(prompts.PromptAlign, clip=clip, script=script, padding=self.padding if is_offered else "none")
        if not is_offered:
            known = [
                {"is_padded": True} if self.padding == "by position" else {"rows": _rows_by_word(clip, text)}
                for text in story.prompts
            ]
            scenes = [replace(scene, **own) for scene, own in zip(aligned.scenes, known, strict=True)]
            aligned = replace(aligned, scenes=scenes)
        return node(prompts.PromptBlend, prompts=aligned, method=self.blend, start_percent=0.1, end_percent=0.3)

    def _from_picture(self, model: Any, clip: Any, vae: Any, story: Story, seed: int, count: int) -> Tensor:
        """Everyone gets the true first frame, and each frame the prompt in force where the method allows."""
        from comfy_extras.nodes_wan import WanImageToVideo

        from ..nodes import samplers

        negative, *texts = (clip.encode_from_tokens_scheduled(clip.tokenize(text)) for text in ("", *story.prompts))
        picture, settings = story.render()[:, :1].movedim(0, -1) / 2 + 0.5, dict(self.settings)

        def started(positive: Any, start: Tensor, frames: int, batch: int) -> Any:
            return WanImageToVideo.execute(positive, negative, vae, world.SIDE, world.SIDE, frames, batch, start).args

        if self.sampler == "windows":
            positive, negative, latent = started([text[0] for text in texts], picture, story.frames, count)
            return _windows(model, [[text] for text in positive], negative, latent["samples"], seed, **settings)
        if self.sampler == "queue":
            names = ("positive", "negative", "latent_image")
            inputs = dict(zip(names, started(self._positive(clip, story), picture, world.FRAMES, count), strict=True))
            settings["vae"] = vae if settings.get("vae", True) else None
            return node(samplers.QueueSampler, model=model, **inputs, seed=seed, length=story.frames, **settings)[
                "samples"
            ]
        videos, starts = [], range(0, story.frames - 1, world.FRAMES - 1)
        for video in range(count):  # plain clips, each from the last decoded frame of the one before
            parts, start = [], picture
            for first in starts:
                text = texts[min(story.frames - 1, first + world.FRAMES // 2) * len(texts) // story.frames]
                own_seed = (seed * count + video) * story.frames + first
                told, untold, latent = started(text, start, world.FRAMES, 1)
                made = ksampler(model, told, untold, latent, own_seed, **settings)["samples"]
                parts.append(made[:, :, bool(first) :])
                start = vae.decode(made)[0, -1:]
            videos.append(torch.cat(parts, 2)[:, :, : (story.frames + 3) // 4])
        return torch.cat(videos)


def _rows_by_word(clip: Any, text: str) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for row, (token, _) in enumerate(clip.tokenize(text)["demo"][0]):
        rows.setdefault(str(token), []).append(row)
    return rows


def _ancestral_at_first(share: float) -> Any:
    """Euler, with fresh noise in this first share of the steps only."""
    import comfy.samplers
    from comfy.k_diffusion import sampling

    def solve(model: Any, x: Tensor, sigmas: Tensor, **options: Any) -> Tensor:
        early = round(share * (len(sigmas) - 1))
        x = sampling.sample_euler_ancestral(model, x, sigmas[: early + 1], **options)
        return sampling.sample_euler(model, x, sigmas[early:], **options)

    return comfy.samplers.KSAMPLER(solve)


def _windows(
    model: Any,
    texts: list[Any],
    negative: Any,
    empty: Tensor,
    seed: int,
    overlap: int,
    schedule: str,
    retain: bool = False,
    **settings: Any,
) -> Tensor:
    """ComfyUI's context windows, with FreeNoise and a prompt for each window."""
    from comfy_extras.nodes_context_windows import WanContextWindowsManualNode

    windows = {"context_length": world.FRAMES, "context_overlap": overlap, "context_schedule": schedule}
    model = node(
        WanContextWindowsManualNode, model=model, split_conds_to_windows=True, retain_first_frame=retain, **windows
    )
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
