"""From a sampler's widgets to its plan, for the run and for the cost shown before it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ..tiara.sampling.plans.queue import Queue
from ..tiara.sampling.plans.rollout import Guidance, Rollout
from ..tiara.sampling.timeline import TimeGrid


@dataclass(frozen=True)
class QueueWidgets:
    """A value below 0 leaves the preset's."""

    preset: str
    block: int = -1
    lag: int = -1
    context: int = -1
    context_noise: float = -1.0
    guide_frames: int = -1
    shift_windows: str = "preset"
    finish_steps: int = -1
    tail_correlation: float = -1.0
    history_scale: float = -1.0

    @property
    def is_stepwise(self) -> bool:
        """Whether it takes our own step rule, because its windows are no ordinary clips."""
        counts = (self.block, self.lag, self.context_noise)
        switches = (self.guide_frames, self.finish_steps, self.tail_correlation)  # these are off at 0
        is_set = max(counts) >= 0 or max(switches) > 0 or self.shift_windows == "on"
        return self.preset != "default" or is_set or (self.history_scale >= 0 and self.history_scale != 1)

    def plan(self, window: int, steps: int, grid: TimeGrid, cfg: float) -> Queue:
        """`window` is in latent frames."""
        if 0 <= self.history_scale < 1 or self.history_scale > max(1.0, cfg):
            raise ValueError(
                "history_scale works through the negative pass, so it must lie between 1 and cfg. Change it, or set it to -1."
            )
        base = Queue.preset(self.preset, window, steps)
        lengths = {"block": self.block, "context": self.context, "guides": self.guide_frames}
        others = {
            "lag": self.lag,
            "context_noise": self.context_noise,
            "finish": self.finish_steps,
            "tail_correlation": self.tail_correlation,
            "history_scale": self.history_scale,
        }
        changes: dict[str, Any] = {name: grid.latents_in(value) for name, value in lengths.items() if value >= 0}
        changes |= {name: value for name, value in others.items() if value >= 0}
        if self.shift_windows != "preset":
            changes["shifting"] = self.shift_windows == "on"
        if self.preset == "default":  # its blocks fill what the window has left
            room = window - changes.get("context", base.context) - changes.get("guides", 0)
            changes.setdefault("block", max(1, room))
        return replace(base, **changes)


@dataclass(frozen=True)
class HistoryWidgets:
    scheme: str
    history_scale: float
    context: int = -1
    fractional_level: float = 0.3
    stabilisation: float = 0.02

    def plan(self, window: int, grid: TimeGrid, sigma_at: Callable[[float], float], top: float) -> Rollout:
        """`sigma_at` turns a share of the training range into a noise level."""
        guidance = Guidance(self.scheme, self.history_scale, sigma_at(self.fractional_level), top)
        context = window // 2 if self.context < 0 else grid.latents_in(self.context)
        return Rollout(window, context, guidance, sigma_at(self.stabilisation))
