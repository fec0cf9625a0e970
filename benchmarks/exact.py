"""Strength and seams in the exact world, for the default graph and for ComfyUI's context windows."""

from itertools import product
from typing import Any

import torch

from . import gaussian
from .host import ksampler, node
from .timing import heading, row

SCHEDULES = ((30, 8.0), (4, 5.0))  # steps and shift
VIDEOS = 8


def measured(
    method: str, steps: int, shift: float, cfg: float = 1.0, eta: float = 0.0, videos: int = VIDEOS, **settings: Any
) -> dict[str, tuple[float, float]]:
    from comfy_extras.nodes_context_windows import WanContextWindowsManualNode

    from ..nodes.samplers import QueueSampler

    model, text = gaussian.model(shift), [[torch.zeros(1, 4, 16), {}]]
    latent = {"samples": torch.zeros(1, 16, gaussian.LATENTS, gaussian.SIDE, gaussian.SIDE)}

    def video(seed: int) -> dict[str, Any]:
        if method == "ours":
            inputs = {"model": model, "positive": text, "negative": text, "latent_image": latent}
            return node(QueueSampler, **inputs, seed=seed, steps=steps, cfg=cfg, eta=eta, **settings)
        own = node(WanContextWindowsManualNode, model=model) if method == "context windows" else model
        return ksampler(own, text, text, latent, seed, steps, cfg, "euler_ancestral" if eta else "euler")

    samples = torch.cat([video(seed)["samples"] for seed in range(videos)])
    return gaussian.measure(model.model.process_latent_in(samples))


@torch.inference_mode()
def main() -> None:
    columns = [f"{band} {measure}" for band in gaussian.BANDS for measure in ("strength", "worst step")]
    for (steps, shift), eta in product(SCHEDULES, (0.0, 1.0)):
        heading(f"{steps} steps, shift {shift:g}, {'euler_ancestral' if eta else 'euler'}", *columns)
        for method, cfg in (("one call", 1.0), ("context windows", 1.0), ("ours", 1.0), ("ours", 5.0)):
            found = measured(method, steps, shift, cfg, eta)
            row(f"{method}, cfg {cfg:g}", *(f"{value:.2f}" for band in found.values() for value in band))


if __name__ == "__main__":
    main()
