"""How the queue, the decoder and the parser grow with length, and the sampler's own share of the time."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import torch

from .host import ksampler, node, random_wan
from .timing import best_of, heading, row

MEGABYTE = 2**20


def _peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / MEGABYTE


@torch.inference_mode()
def sample(frames: int, preset: str) -> tuple[float, ...]:
    """Wan's latent size with a network of no blocks, so that all the time is an upper bound on ours."""
    from ..nodes import samplers

    model = random_wan(dim=24, ffn_dim=24, num_heads=2, num_layers=0, text_dim=16)
    latent, text, steps = torch.zeros(1, 16, (frames + 3) // 4, 60, 104), [[torch.randn(1, 8, 16), {}]], 8
    run = partial(
        node, samplers.QueueSampler, model=model, positive=text, negative=text, steps=steps, preset=preset, window=81
    )
    run(latent_image={"samples": latent[:, :, :1]})  # the first run pays for imports
    began = time.perf_counter()
    run(latent_image={"samples": latent})
    seconds = time.perf_counter() - began
    return (
        1000 * seconds / frames,
        1000 * seconds / steps / (latent.shape[2] / 21),
        _peak(),
        2 * latent.nbytes / MEGABYTE,
    )


@torch.inference_mode()
def own_time(kind: str) -> tuple[float, ...]:
    """Milliseconds for each window of 4 steps, on a network that does nothing: stock clips, and what our sampler adds."""
    from node_helpers import conditioning_set_values

    from ..nodes import samplers

    model = random_wan(
        dim=24, ffn_dim=24, num_heads=2, num_layers=0, text_dim=16, in_dim=36 if kind == "picture" else 16
    )
    model.model.diffusion_model.forward = lambda x, *_, **__: x[:, :16]
    clip, text, windows = {"samples": torch.zeros(1, 16, 21, 60, 104)}, [[torch.randn(1, 8, 16), {}]], 6
    if kind == "picture":
        mask = (torch.arange(21) > 0).float().view(1, 1, -1, 1, 1).expand(-1, -1, -1, 60, 104)
        text = conditioning_set_values(text, {"concat_latent_image": clip["samples"], "concat_mask": mask})
    ours = partial(
        node, samplers.QueueSampler, model=model, positive=text, negative=text, latent_image=clip, steps=4, cfg=1.0,
        length=81 + (windows - 1) * (80 if kind == "picture" else 56),
    )  # fmt: skip
    clips = [partial(ksampler, model, text, text, clip, seed, 4, 1.0) for seed in range(windows)]
    stock, held, free = best_of(4, [lambda: [run() for run in clips], ours, partial(ours, memory="off")])
    return tuple(1000 * seconds / windows for seconds in (stock, held - stock, held - free))


@torch.inference_mode()
def decode(frames: int) -> tuple[float, ...]:
    from ..nodes import video
    from ..tiara.host.media import demo

    vae, latent = demo.load()[2], torch.randn(1, 16, (frames + 3) // 4, 30, 52)
    began = time.perf_counter()
    node(video.DecodeLong, samples={"samples": latent}, vae=vae)
    return 1000 * (time.perf_counter() - began) / frames, _peak(), frames * 240 * 416 * 12 / MEGABYTE


def alone(function: Any, *arguments: Any) -> Any:
    """In a fresh process, whose peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    from ..tiara.prompts.script import parse

    heading("A window of 81 frames at 832 x 480", "a stock clip, ms", "our sampler adds, ms", "of which memory, ms")
    for kind in ("picture", "text"):
        row(f"from {kind}", *alone(own_time, kind))
    heading(
        "Queue at 832 x 480, 8 steps",
        "ms per frame",
        "ms per step of 81 frames",
        "Peak MB",
        "Input and output latents, MB",
    )
    for preset in ("default", "fifo"):
        for frames in (481, 4801):
            row(f"{preset}, {frames} frames", *alone(sample, frames, preset))
    heading("Decode Long at 416 x 240, demo VAE", "ms per frame", "Peak MB", "As float images, MB")
    for frames in (481, 1921):
        row(f"{frames} frames", *alone(decode, frames))
    heading("Script", "Characters", "ms", "µs per character")
    sentence = "Under a streetlamp at midnight, an old dog is sleeping, 4K"
    for prompts, repeats in ((10, 1), (100, 1), (1000, 1), (1000, 16)):
        text = "\n".join(f"{5 * index}s: {'. '.join([sentence] * repeats)}" for index in range(prompts))
        (seconds,) = best_of(3, [partial(parse, text, 16)])
        row(f"{prompts} prompts", len(text), 1000 * seconds, 1e6 * seconds / len(text))


if __name__ == "__main__":
    main()
