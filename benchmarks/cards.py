"""What TiARA costs on this graphics card: a layer's attention, a sampling step, and the peak memory of both.

Without a card, it counts what the same layers would launch and move.
"""

import argparse
import os
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from ..tiara.attention.backends import Backend
from .layers import H3, HUNYUAN, WAN_LARGE, WAN_SMALL, Size, layer, variants
from .timing import DEVICE, best_of, heading, peak, row
from .traffic import as_on_a_gpu

# The host's class, its settings, and how many of how many blocks are built. All blocks of a model cost the same.
MODELS: dict[Size, tuple[str, dict[str, int], int, int]] = {
    WAN_SMALL: ("WAN21_T2V", {"dim": 1536, "ffn_dim": 8960, "num_heads": 12}, 30, 30),
    WAN_LARGE: ("WAN21_T2V", {"dim": 5120, "ffn_dim": 13824, "num_heads": 40}, 2, 40),
    H3: ("MiniMaxH3", {}, 2, 50),
}
Maker = Callable[[], Callable[[], object]]


def count() -> None:
    print("No GPU was found, so the timings are missing. These are counts for one layer on a GPU without Triton.")
    heading("Size", "With", "Attention launches", "All launches", "GB moved", "Peak GB beside q, k, v")
    backend = Backend()
    for size in (WAN_SMALL, WAN_LARGE, H3, HUNYUAN):
        for label, options in variants(size).items():
            run = layer(size, torch.device("meta"), lambda *inputs: backend(*inputs).out, backend, **options)
            for _ in range(2):  # the first fills the caches
                with as_on_a_gpu() as seen:
                    run()
            row(
                size.name,
                label,
                seen.attention_launches,
                seen.launches,
                f"{seen.moved / 1e9:.2f}",
                f"{seen.peak / 1e9:.2f}",
            )


def _rows(name: str, makers: dict[str, Maker], rounds: int) -> None:
    """The first is the stock one. Those with TiARA run with and without its Triton kernels."""
    stock = None
    for label, make in makers.items():
        for triton in ("0", "1") if "TiARA" in label and DEVICE.type == "cuda" and find_spec("triton") else ("0",):
            shown = label + ", Triton" * (triton == "1")
            try:
                with mock.patch.dict(os.environ, TIARA_TRITON=triton):
                    seconds, held = _measure(make(), rounds)
            except torch.OutOfMemoryError:
                row(name, shown, "out of memory", "", "")
                continue
            stock = seconds if label == "stock" else stock
            row(name, shown, f"{1000 * seconds:,.1f}", seconds / stock if stock else "", f"{held / 1e9:.2f}")


def _measure(run: Callable[[], object], rounds: int) -> tuple[float, int]:
    run()  # loads, compiles and checks
    return best_of(rounds, [run])[0], peak(run, [])


def time_layer(size: Size) -> None:
    import comfy.ldm.modules.attention as host

    from ..tiara.host.patching.backend import chosen

    def plain(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
        return host.optimized_attention(q, k, v, size.heads, mask=mask, skip_reshape=True, skip_output_reshape=True)

    def make(options: dict[str, bool]) -> Callable[[], object]:
        return layer(size, DEVICE, plain, chosen({}), **options)

    _rows(size.name, {label: partial(make, options) for label, options in variants(size).items()}, rounds=3)


def time_step(size: Size, kind: str, config: dict[str, int], blocks: int, depth: int) -> None:
    """One step of the stock KSampler at cfg 1, on the host's own network with random weights."""
    import comfy.model_management
    from comfy.nested_tensor import NestedTensor

    from ..nodes.patches import Attention
    from ..nodes.prompts import PromptBlend, PromptKeyframe
    from .host import ksampler, node
    from .step import random_model

    model = random_model(kind, size.dtype, **config, num_layers=blocks)
    video = torch.zeros(1, 24 if size.sound else 16, size.frames, 2 * size.rows, 2 * size.columns)
    latent = {"samples": NestedTensor([video, torch.zeros(1, 32, 2, size.sound // 2)]) if size.sound else video}
    first, second = ([[torch.randn(1, 512, 5120 if size.sound else 4096), {}]] for _ in range(2))

    def make(tiara: bool = False, transition: bool = False) -> Callable[[], object]:
        own: Any = node(Attention, model=model) if tiara else model
        text = first
        if transition:
            chain = node(PromptKeyframe, conditioning=first, seconds=0, fps=24)
            chain = node(PromptKeyframe, conditioning=second, prompts=chain, seconds=3.5, fps=24, transition=2)
            text, _, own = PromptBlend.execute(chain, 0, 1, -1, model=own).args
        return partial(ksampler, own, text, text, latent, 0, 1, 1.0)

    makers: dict[str, Maker] = {label: partial(make, **options) for label, options in variants(size).items()}
    _rows(f"{size.name}, {blocks} of {depth} blocks", makers, rounds=2)
    comfy.model_management.unload_all_models()


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(prog="python tools/run.py kernels", description=__doc__)
    parser.add_argument("--use-sage-attention", action="store_true", help="as in ComfyUI")
    parser.add_argument("--use-flash-attention", action="store_true", help="as in ComfyUI")
    parser.add_argument("--all-blocks", action="store_true", help="whole models: slower, and needs some 80 GB")
    options = parser.parse_args()
    if DEVICE.type == "cpu":
        return count()
    if not find_spec("comfy"):
        parser.error("ComfyUI was not found. Set COMFYUI_PATH to its folder, and run this with its Python.")
    from .host import args

    args.use_sage_attention, args.use_flash_attention = options.use_sage_attention, options.use_flash_attention
    from comfyui_version import __version__

    from ..tiara.host.patching.backend import chosen

    q = torch.zeros(1, 2, 300, 128, dtype=torch.float16, device=DEVICE)
    kernel = chosen({}).choose(q, q, q, None, True)
    card = torch.cuda.get_device_name() if DEVICE.type == "cuda" else DEVICE.type
    print(
        f"{card}, torch {torch.__version__}, ComfyUI {__version__}; TiARA runs on {kernel.name if kernel else 'matrix products'}"
    )
    heading("One layer's attention", "With", "ms", "Ratio", "Peak GB beside q, k, v")
    for size in MODELS:
        time_layer(size)
    heading("One step", "With", "ms", "Ratio", "Peak GB beside the weights")
    for size, (kind, config, blocks, depth) in MODELS.items():
        time_step(size, kind, config, depth if options.all_blocks else blocks, depth)


if __name__ == "__main__":
    main()
