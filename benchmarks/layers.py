"""One self-attention layer at the size of published models, with random inputs. Needs only torch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from ..tiara.attention import joint
from ..tiara.attention.backends import Backend
from ..tiara.attention.grid import Attend, Grid, route
from ..tiara.attention.kernels import reweighted
from ..tiara.attention.logsumexp import Partial
from ..tiara.attention.motion import Reweighting
from ..tiara.attention.streams import Choice, Streams


@dataclass(frozen=True)
class Size:
    name: str
    frames: int  # of the latent
    rows: int  # of tokens
    columns: int
    heads: int
    dtype: torch.dtype
    text: int = 0  # tokens of a prompt, where it shares the attention
    sound: int = 0
    transition: int = 0  # latent frames in two seconds
    aligned: bool = False  # whether each of them has a text of its own, and does not read both prompts


WAN_SMALL = Size("Wan 1.3B, 480p", 21, 30, 52, 12, torch.float16)
WAN_LARGE = Size("Wan 14B, 720p", 21, 45, 80, 40, torch.float16)
H3 = Size("H3, 768p", 37, 24, 42, 56, torch.bfloat16, text=512, sound=414, transition=14)
HUNYUAN = Size("HunyuanVideo 1.5, 720p", 31, 45, 80, 16, torch.float16, text=256, transition=12, aligned=True)


def _streams(size: Size) -> Streams:
    steps = [(frame + 1) / (size.transition + 1) for frame in range(size.transition)]
    between = [Choice(2 + n, 2 + n) if size.aligned else Choice(0, 1, weight) for n, weight in enumerate(steps)]
    held = size.frames - size.transition
    frames = [Choice(0, 0)] * (held // 2) + between + [Choice(1, 1)] * (held - held // 2)
    sound = [frames[token * size.frames // (size.sound // 2)] for token in range(size.sound // 2)] * 2
    return Streams([size.text] * (2 + size.aligned * size.transition), frames, 0, sound)


def layer(
    size: Size, device: torch.device, plain: Attend, backend: Backend, tiara: bool = False, transition: bool = False
) -> Callable[[], Tensor]:
    """Makes q, k and v in the host's layout. The function returns the output in that layout, as the host needs it."""
    streams = _streams(size)
    grid = Grid(size.frames, size.rows * size.columns, (sum(streams.lengths) if transition else size.text) + size.sound)
    q, k, v = _inputs(grid.tokens.stop, size.heads, size.dtype, device)
    settings = [Reweighting() if tiara else None] * size.frames

    def weigh(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, frames: range) -> Partial:
        return reweighted(q, k, v, mask, grid, settings, backend)

    attend: Callable[[], Tensor] = partial(plain, q, k, v, None)
    if transition:
        attend = partial(joint.attend, q, k, v, None, grid, streams, weigh, None, backend)
    elif tiara:
        attend = partial(route, q, k, v, None, grid, video=lambda *inputs: weigh(*inputs).out, plain=plain)
    return lambda: attend().transpose(1, 2).flatten(2)


def _inputs(tokens: int, heads: int, dtype: torch.dtype, device: torch.device) -> list[Tensor]:
    return [torch.randn(1, tokens, heads, 128, dtype=dtype, device=device).transpose(1, 2) for _ in range(3)]


def variants(size: Size) -> dict[str, dict[str, bool]]:
    """The keywords of `layer`, by label."""
    both = {"a transition": {"transition": True}, "TiARA and a transition": {"tiara": True, "transition": True}}
    return {"stock": {}, "TiARA": {"tiara": True}} | (both if size.transition else {})
