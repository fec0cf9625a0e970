"""What the patches and the sampler add to a KSampler step: Wan 1.3B at 480p (on a CPU, one block of it), and the demo model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .attention import DEVICE, peak
from .host import ksampler, node, random_wan
from .timing import best_of, heading, row


def compare(name: str, model: Any, shape: tuple[int, ...], tokens: int, width: int, rounds: int, steps: int) -> None:
    from ..nodes import patches, prompts

    texts = [[[torch.randn(1, tokens, width), {}]] for _ in range(60)]

    def story(count: int, spacing: int, transition: int) -> Any:
        chain = None
        for index, text in enumerate(texts[:count]):
            chain = node(
                prompts.PromptKeyframe,
                conditioning=text,
                seconds=index * spacing,
                fps=1,
                transition=transition,
                prompts=chain,
            )
        return node(prompts.PromptBlend, prompts=chain, method="interpolate")

    last = 4 * (shape[2] - 1)
    # The text does not change what self-attention costs. Leaving that out makes the comparison stricter and sharper.
    bare = model.clone()
    bare.model_options["transformer_options"]["optimized_attention_override"] = (
        lambda backend, q, k, v, *args, **kwargs: v if k.shape[-2] > tokens else backend(q, k, v, *args, **kwargs)
    )
    variants = {
        "one prompt": (bare, texts[0]),
        "a different blend on every frame": (bare, story(2, last, last)),
        "the same from a script of 60 prompts": (bare, story(60, last, last)),
        "outside any transition": (bare, story(2, 2 * last, last // 2)),
    }
    whole = {"stock": (model, texts[0]), "TiARA Attention": (node(patches.Attention, model=model), texts[0])}
    for title, group, count in ((f"{name}, without self-attention", variants, rounds), (name, whole, rounds - 1)):
        runs = [
            partial(ksampler, patched, positive, texts[0], {"samples": torch.zeros(shape)}, 0, steps, 1.0)
            for patched, positive in group.values()
        ]
        times = best_of(count, runs)
        heading(title, "Step, ms", "Ratio")
        for label, seconds in zip(group, times, strict=True):
            row(label, f"{1000 * seconds / steps:,.1f}", seconds / times[0])
    if DEVICE.type == "cuda":
        print(f"\nTiARA's peak memory above the weights: {peak(runs[1], []) / peak(runs[0], []):.2f} of stock's")


def sampler(name: str, model: Any, shape: tuple[int, ...], tokens: int, width: int, rounds: int) -> None:
    """Three full windows against three stock clips, at 4 steps and cfg 1."""
    from ..nodes.samplers import QueueSampler

    text, latent = [[torch.randn(1, tokens, width), {}]], {"samples": torch.zeros(shape)}
    inputs = {"model": model, "positive": text, "negative": text, "latent_image": latent, "steps": 4, "cfg": 1.0}
    window = 4 * shape[2] - 3
    length = window + 2 * 4 * (shape[2] - shape[2] // 3)
    runs: list[Callable[[], object]] = [
        lambda: [ksampler(model, text, text, latent, seed, 4, 1.0) for seed in range(3)],
        partial(node, QueueSampler, **inputs, window=window, length=length, context=4 * (shape[2] // 3)),
    ]
    theirs, ours = best_of(rounds, runs)
    heading(f"{name}, 4 steps", "s", "Ratio")
    row("three stock clips", theirs, 1.0)
    row("three windows", ours, ours / theirs)


@torch.inference_mode()
def main() -> None:
    from ..tiara.host.media import demo

    torch.manual_seed(0)
    compare("Demo model, 29 frames", demo.load()[0], (1, 16, 8, 8, 8), 16, 64, rounds=7, steps=50)
    sampler("Demo model, 29 frames", demo.load()[0], (1, 16, 8, 8, 8), 16, 64, rounds=7)
    blocks, rounds = (1, 2) if DEVICE.type == "cpu" else (30, 4)
    wide = random_wan(dim=1536, ffn_dim=8960, num_heads=12, num_layers=blocks)
    name, shape = f"{blocks} of Wan 1.3B's blocks, 832 x 480, 81 frames", (1, 16, 21, 60, 104)
    compare(name, wide, shape, 512, 4096, rounds, 1)
    if DEVICE.type != "cpu":
        sampler(name, wide, shape, 512, 4096, rounds=2)


if __name__ == "__main__":
    main()
