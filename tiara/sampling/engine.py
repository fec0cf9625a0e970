"""Runs a plan over a windowed denoiser."""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import accumulate
from math import sqrt

import numpy as np
import torch
from torch import Tensor

from . import posing, solver
from .plan import PAST, Role, Sweep, View, Window
from .store import Saved

_START, _STEP, _SHOW = range(3)


@dataclass(frozen=True)
class Request:
    x: Tensor  # [frames, batch, channels, height, width]
    window: Window
    view: View
    past: Tensor | None = None  # for a view with a history scale: the part of x that shows what earlier frames hold


def _poses_picture(window: Window, view: View) -> bool:
    """Whether the window goes on from a lone start picture, which it shows as noisy."""
    return window.frames[0] == 0 and window.roles[:2] == (Role.GIVEN, Role.WRITE) and view.noise_share < 1


# Estimates of x0, shaped like each request's x
Denoiser = Callable[[Sequence[Request]], Sequence[Tensor]]


@dataclass
class State:
    """All that a run has done so far. Noise depends only on seed, frame and sweep, so nothing else needs saving."""

    x: Tensor  # [frames, batch, channels, height, width]
    steps: list[int]  # taken by each frame
    estimates: dict[int, Tensor] = field(default_factory=dict)  # the latest x0 of unfinished frames, while it is needed
    pending: dict[int, Tensor] = field(default_factory=dict)  # x0 from this sweep, not yet stepped to
    sweep: int = 0
    window: int = 0

    def saved(self) -> Saved:
        tensors = {"x": self.x, "steps": torch.tensor(self.steps), "position": torch.tensor([self.sweep, self.window])}
        tensors |= {f"estimates.{frame}": tensor for frame, tensor in self.estimates.items()}
        return Saved(1, tensors | {f"pending.{frame}": tensor for frame, tensor in self.pending.items()})

    @classmethod
    def of(cls, saved: Saved) -> "State":
        def by_frame(kind: str) -> dict[int, Tensor]:
            named = saved.tensors.items()
            return {int(name.partition(".")[2]): tensor for name, tensor in named if name.startswith(f"{kind}.")}

        x, steps, position = (saved.tensors[name] for name in ("x", "steps", "position"))
        return cls(x, steps.tolist(), by_frame("estimates"), by_frame("pending"), *position.tolist())


@dataclass(frozen=True)
class Engine:
    sigmas: Sequence[float]
    convention: solver.Convention
    seed: int
    second_order: bool = False
    eta: float = 0.0
    tail_correlation: float = 0.0

    def noise(self, like: Tensor, *key: int) -> Tensor:
        return torch.from_numpy(np.random.default_rng([*key, self.seed]).standard_normal(like.shape, np.float32))

    def start(self, x: Tensor, given: Set[int], is_partial: bool = False) -> State:
        """Noises `x` in place, except for the `given` frames. Unless denoising is partial, nothing is left of it."""
        a, b = self.convention(self.sigmas[0])
        u, v = (2 * torch.fft.fftfreq(size) for size in x.shape[-2:])
        gain = self.tail_correlation * torch.exp(-(u[:, None] ** 2 + v**2) / (2 * 0.25**2))
        noise = torch.empty(0)
        for frame in range(len(x)):
            before, noise = noise, self.noise(x[frame], _START, frame, 0)
            if frame and self.tail_correlation:  # Ouroboros-Diffusion's low-pass tail, with the variance kept
                noise = torch.fft.ifft2(
                    gain * torch.fft.fft2(before) + (1 - gain**2).sqrt() * torch.fft.fft2(noise)
                ).real
            if frame not in given:
                x[frame] = a * x[frame] + b * noise if is_partial else sqrt(a * a + b * b) * noise
        return State(x, [len(self.sigmas) - 1 if frame in given else 0 for frame in range(len(x))])

    def run(
        self, state: State, sweeps: Iterable[Sweep], denoise: Denoiser, batch: int, progress: Callable[[], None]
    ) -> None:
        """Goes on from `state`; `sweeps` starts at `state.sweep`. If a callback raises, the state can be resumed."""
        for sweep in sweeps:
            # A frame takes its step as soon as no window that is still to come reads it.
            first_read = [
                *accumulate((window.frames[0] for window in reversed(sweep.windows)), min, initial=len(state.x))
            ][::-1]
            while windows := sweep.windows[state.window : state.window + batch]:
                state.pending.update(self._estimate(state, windows, denoise))
                state.window += len(windows)
                for frame in [frame for frame in state.pending if frame < first_read[state.window]]:
                    self._step(state, frame)
                if not self.second_order:
                    state.estimates = {frame: x0 for frame, x0 in state.estimates.items() if frame >= sweep.needed_from}
                if state.window < len(sweep.windows):
                    progress()
            state.sweep, state.window = state.sweep + 1, 0
            progress()

    def _estimate(self, state: State, windows: Sequence[Window], denoise: Denoiser) -> dict[int, Tensor]:
        picture = state.x[0, :, :, None]

        @cache
        def shown(share: float, frame: int, sigma: float) -> Tensor:
            if sigma == self.sigmas[state.steps[frame]]:
                return state.x[frame]
            a, b = self.convention(sigma)
            clean = state.estimates.get(frame, state.x[frame])
            return self.noise(clean, _SHOW, frame, state.sweep).mul_(share * b).add_(posing.signal(clean, a, b, share))

        def request(window: Window, view: View) -> Request:
            x = torch.stack(list(map(partial(shown, view.noise_share), window.frames, view.sigmas)))
            if _poses_picture(window, view):
                x[1:] += posing.hint(picture, *self.convention(view.sigmas[0]), len(x) - 1).movedim(2, 0)
            return Request(x, window, view, self._past(state, window, view) if view.history_scale > 1 else None)

        requests = [request(window, view) for window in windows for view in window.views]
        found: dict[int, Tensor] = {}
        for asked, estimate in zip(requests, denoise(requests), strict=True):
            if _poses_picture(asked.window, asked.view):
                estimate = posing.corrected(estimate.movedim(0, 2), picture, len(self.sigmas) - 1, False).movedim(2, 0)
            for frame in asked.window.written:
                share = estimate[asked.window.frames.index(frame)] * asked.view.weight
                found[frame] = found[frame].add_(share) if frame in found else share
        return found

    def _past(self, state: State, window: Window, view: View) -> Tensor:
        """Each channel's mean is left out, so that guidance pushes neither brightness nor tint and night can fall."""
        past = state.x.new_zeros(len(window.frames), *state.x.shape[1:])
        for own, frame, role, sigma in zip(past, window.frames, window.roles, view.sigmas, strict=True):
            if role in PAST and state.steps[frame] and sigma:
                a, b = self.convention(sigma)
                is_posed = sigma != self.sigmas[state.steps[frame]]
                shown = posing.signal(
                    state.estimates.get(frame, state.x[frame]), a, b, view.noise_share if is_posed else 1
                )
                torch.sub(shown, shown.mean((-1, -2), keepdim=True), out=own)
        return past

    def _step(self, state: State, frame: int) -> None:
        index, sigmas = state.steps[frame], self.sigmas
        estimate = aim = state.pending[frame]
        if self.second_order and index:
            aim = solver.extrapolate(
                self.convention, estimate, state.estimates[frame], (sigmas[index - 1], sigmas[index], sigmas[index + 1])
            )
        noise = partial(self.noise, estimate, _STEP, frame, index)
        state.x[frame] = solver.step(
            self.convention, state.x[frame], aim, sigmas[index], sigmas[index + 1], self.eta, noise
        )
        state.steps[frame] += 1
        state.estimates[frame] = state.pending.pop(frame)
        if index + 2 == len(sigmas):
            del state.estimates[frame]
