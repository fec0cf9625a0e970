"""The TiARA kernels against stock attention: time, peak memory and half-precision error. Needs only torch."""

from functools import partial

import torch
from torch import Tensor

from ..tiara.attention.backends import Backend
from ..tiara.attention.grid import Grid
from ..tiara.attention.kernels import reweighted, temporal
from ..tiara.attention.motion import Reweighting
from . import literal
from .timing import DEVICE, best_of, heading, peak, row

TYPES = (torch.float32 if DEVICE.type == "cpu" else torch.float16, torch.bfloat16)
stock = torch.nn.functional.scaled_dot_product_attention


def inputs(
    batch: int, heads: int, tokens: int, channels: int, dtype: torch.dtype, focused: float = 0.0, focus: float = 1.5
) -> list[Tensor]:
    """In the host's memory layout. A share `focused` of the queries attend mostly to their own token."""
    q, k, v = torch.randn(3, batch, tokens, heads, channels, device=DEVICE)
    q += focus * k * (torch.rand_like(q[..., :1]) < focused)
    return [x.to(dtype, copy=True).transpose(1, 2) for x in (q, k, v)]


def tiara(q: Tensor, k: Tensor, v: Tensor, frames: int, whole_frame: bool = False) -> Tensor:
    grid, settings = Grid(frames, q.shape[2] // frames), [Reweighting(whole_frame=whole_frame)] * frames
    return (
        temporal(q, k, v, None, grid, settings)
        if grid.spots == 1
        else reweighted(q, k, v, None, grid, settings, Backend()).out
    )


def main() -> None:
    torch.manual_seed(0)
    print(f"torch {torch.__version__} on {DEVICE}, {torch.get_num_threads()} threads; ratios to stock attention")
    heading("3D, 21 frames, heads of 128", "Type", "Stock, ms", "Time", "Peak memory")
    # Wan 1.3B at 480p and Wan 14B at 720p fill a GPU. A CPU gets two heads.
    small, large = ((390, 2), (1560, 2)) if DEVICE.type == "cpu" else ((1560, 12), (3600, 40))
    for (spots, heads), focused, whole_frame in (
        (small, 0, False),
        (large, 0, False),
        (small, 1, False),
        (small, 0, True),
    ):
        for dtype in TYPES:
            q, k, v = tensors = inputs(1, heads, 21 * spots, 128, dtype, focused)
            runs = [partial(stock, q, k, v), partial(tiara, q, k, v, 21, whole_frame)]
            theirs, ours = best_of(2 if spots == large[0] else 7, runs)
            name = (
                f"{21 * spots:,} tokens, {heads} heads"
                + f", {focused:.0%} of rows self-focused" * bool(focused)
                + ", whole frame" * whole_frame
            )
            row(name, str(dtype)[6:], 1000 * theirs, ours / theirs, peak(runs[1], tensors) / peak(runs[0], tensors))

    heading("2D + 1D, 8 heads", "Type", "Stock, ms", "Time", "Literal algorithm / ours")
    for frames, positions, channels in ((16, 4096, 40), (16, 1024, 80), (32, 4096, 40), (32, 1024, 80)):
        for dtype in TYPES:
            q, k, v = inputs(positions, 8, frames, channels, dtype)
            runs = [partial(stock, q, k, v), partial(tiara, q, k, v, frames), partial(literal.temporal, q, k, v)]
            theirs, ours, slow = best_of(7, runs)
            row(
                f"{frames} frames, {positions} positions, head size {channels}",
                str(dtype)[6:],
                1000 * theirs,
                ours / theirs,
                slow / ours,
            )

    heading(
        "Mean weight of a row on itself",
        "float16 error",
        "relative to the output",
        "bfloat16 error",
        "relative to the output",
    )
    for focus in (0.0, 0.5, 0.7, 0.9, 1.2):
        ratios = []
        for dtype in (torch.float16, torch.bfloat16):
            q, k, v = inputs(1, 2, 21 * 64, 128, dtype, 1.0, focus)
            exact = [x.cpu().double() for x in (q, k, v)]
            pairs = (
                (tiara(q, k, v, 21), literal.dense(q, k, v, 21, 64)),
                (stock(q, k, v), stock(exact[0], exact[1], exact[2])),
            )
            ours, theirs = (float((found.cpu() - expected).norm()) for found, expected in pairs)
            ratios += [ours / theirs, ours / theirs * float(pairs[1][1].norm() / pairs[0][1].norm())]
        row(float((exact[0] @ exact[1].mT / 128**0.5).softmax(-1).diagonal(0, -2, -1).mean()), *ratios)


if __name__ == "__main__":
    main()
