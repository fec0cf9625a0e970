"""What the patches and the sampler add to a KSampler step: Wan 1.3B at 480p (on a CPU, one block of it), and the demo model."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from .host import ksampler, node
from .timing import DEVICE, best_of, heading, peak, row


def random_model(name: str, dtype: torch.dtype, **config: int) -> Any:
    """One of the host's supported models, with random weights."""
    import comfy.model_management
    import comfy.model_patcher
    import comfy.supported_models

    kind = getattr(comfy.supported_models, name)
    settings = kind(kind.unet_config | config)
    settings.set_inference_dtype(dtype, None)
    model = settings.get_model({}, device=DEVICE)
    for weight in model.diffusion_model.state_dict().values():
        weight.normal_(std=0.02)
    return comfy.model_patcher.ModelPatcher(model, comfy.model_management.get_torch_device(), torch.device("cpu"))


def _table(title: str, runs: dict[str, Callable[[], object]], rounds: int, steps: int) -> None:
    times = best_of(rounds, list(runs.values()))
    heading(title, "Step, ms", "Ratio")
    for label, seconds in zip(runs, times, strict=True):
        row(label, f"{1000 * seconds / steps:,.1f}", seconds / times[0])


def prompts(name: str, model: Any, shape: tuple[int, ...], tokens: int, width: int, rounds: int, steps: int) -> None:
    """With CFG. Off a GPU, self-attention is left out, which no text changes; that makes the comparison sharper."""
    from ..nodes.prompts import PromptBlend, PromptKeyframe

    texts = [[[torch.randn(1, tokens, width), {}]] for _ in range(60)]
    model, last = model.clone(), 4 * (shape[2] - 1)
    if DEVICE.type == "cpu":
        name += ", without self-attention"
        model.model_options["transformer_options"]["optimized_attention_override"] = (
            lambda backend, q, k, v, *args, **kwargs: (
                v if k.shape[-2] > 2 * tokens else backend(q, k, v, *args, **kwargs)
            )
        )

    def story(count: int, first: int, transition: int, rows: Any = None) -> tuple[Any, Any]:
        chain = None
        for index, text in enumerate(texts[:count]):
            timing = {"seconds": first + index * (last + 2), "fps": 1, "transition": transition}
            chain = node(PromptKeyframe, conditioning=text, prompts=chain, **timing)
        assert chain
        chain = replace(chain, scenes=[replace(scene, rows=rows) for scene in chain.scenes])
        positive, _, patched = PromptBlend.execute(chain, 0, 1, -1, model=model).args
        return patched, positive

    variants = {
        "one prompt": (model, texts[0]),
        "in a hold": story(2, -last - 2, 0),
        "every frame in a transition between paragraphs": story(2, -1, last + 2),
        "the same from a script of 60 prompts": story(60, -1, last + 2),
        "every frame in a transition between aligned prompts": story(2, -1, last + 2, {"subject": range(tokens)}),
    }
    latent = {"samples": torch.zeros(shape)}
    runs: dict[str, Callable[[], object]] = {
        label: partial(ksampler, *pair, texts[-1], latent, 0, steps, 2.0) for label, pair in variants.items()
    }
    _table(name, runs, rounds, steps)


def attention(name: str, model: Any, shape: tuple[int, ...], tokens: int, width: int, rounds: int, steps: int) -> None:
    from ..nodes.patches import Attention

    text, latent = [[torch.randn(1, tokens, width), {}]], {"samples": torch.zeros(shape)}
    runs: dict[str, Callable[[], object]] = {
        label: partial(ksampler, own, text, text, latent, 0, steps, 1.0)
        for label, own in (("stock", model), ("TiARA Attention", node(Attention, model=model)))
    }
    _table(name, runs, rounds, steps)
    if DEVICE.type == "cuda":
        theirs, ours = (peak(run, []) for run in runs.values())
        print(f"\nTiARA's peak memory above the weights: {ours / theirs:.2f} of stock's")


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

    logging.disable(logging.WARNING)  # most of the long script lies after the video
    torch.manual_seed(0)
    small = ("Demo model, 29 frames", demo.load()[0], (1, 16, 8, 8, 8), 16, 64)
    prompts(*small, rounds=15, steps=30)
    attention(*small, rounds=40, steps=50)
    sampler(*small, rounds=40)
    blocks, latents = (1, 5) if DEVICE.type == "cpu" else (30, 21)
    wide = random_model(
        "WAN21_T2V",
        torch.float32 if DEVICE.type == "cpu" else torch.float16,
        dim=1536,
        ffn_dim=8960,
        num_heads=12,
        num_layers=blocks,
    )
    name, shape = f"{blocks} of Wan 1.3B's blocks, 832 x 480", (1, 16, 21, 60, 104)
    prompts(f"{name}, {4 * latents - 3} frames", wide, (1, 16, latents, 60, 104), 512, 4096, rounds=3, steps=1)
    attention(f"{name}, 81 frames", wide, shape, 512, 4096, rounds=1 if DEVICE.type == "cpu" else 3, steps=1)
    if DEVICE.type != "cpu":
        sampler(f"{name}, 81 frames", wide, shape, 512, 4096, rounds=2)


if __name__ == "__main__":
    main()
