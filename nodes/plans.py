"""From a sampler's widgets to its plan, for the run and for the cost shown before it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..tiara.sampling.plans.queue import Queue
from ..tiara.sampling.plans.rollout import Guidance, Rollout
from ..tiara.sampling.timeline import TimeGrid


def queue(
    base: Queue, grid: TimeGrid, preset: str, cfg: float, block: int = -1, lag: int = -1, context: int = -1,
    context_noise: float = -1.0, guide_frames: int = -1, shift_windows: str = "preset", finish_steps: int = -1,
    tail_correlation: float = -1.0, history_scale: float = -1.0,
) -> Queue:  # fmt: skip
    """A value below 0 leaves the preset's."""
    if 0 <= history_scale < 1 or history_scale > max(1.0, cfg):
        raise ValueError(
            "history_scale works through the negative pass, so it must lie between 1 and cfg. Change it, or set it to -1."
        )
    lengths = {"block": block, "context": context, "guides": guide_frames}
    others = {
        "lag": lag,
        "context_noise": context_noise,
        "finish": finish_steps,
        "tail_correlation": tail_correlation,
        "history_scale": history_scale,
    }
    changes: dict[str, Any] = {name: grid.latents_in(value) for name, value in lengths.items() if value >= 0}
    changes |= {name: value for name, value in others.items() if value >= 0}
    if shift_windows != "preset":
        changes["shifting"] = shift_windows == "on"
    if cfg <= 1:  # no negative pass would read it
        changes["history_scale"] = 1.0
    if preset == "default":  # its blocks fill what the window has left
        room = base.window - changes.get("context", base.context) - changes.get("guides", 0)
        changes.setdefault("block", max(1, room))
    return replace(base, **changes)


def rollout(
    window: int, grid: TimeGrid, level: Callable[[float], float], top: float, scheme: str, history_scale: float,
    context: int = -1, fractional_level: float = 0.3, stabilisation: float = 0.02,
) -> Rollout:  # fmt: skip
    """`level` turns a share of the training range into a noise level."""
    guidance = Guidance(scheme, history_scale, level(fractional_level), top)
    return Rollout(window, window // 2 if context < 0 else grid.latents_in(context), guidance, level(stabilisation))
