"""A noisy frame is x = a·x0 + b·ε. Each kind of model maps its noise level σ to (a, b) differently."""

from collections.abc import Callable
from math import inf, log, sqrt

from torch import Tensor

Convention = Callable[[float], tuple[float, float]]


def flow(sigma: float, noise_scale: float = 1.0) -> tuple[float, float]:
    return 1 - sigma, sigma * noise_scale


def scaled(sigma: float) -> tuple[float, float]:
    return 1.0, sigma


def preserving(sigma: float) -> tuple[float, float]:
    return 1 / sqrt(1 + sigma**2), sigma / sqrt(1 + sigma**2)


def step(
    convention: Convention,
    x: Tensor,
    estimate: Tensor,
    sigma: float,
    target: float,
    eta: float,
    noise: Callable[[], Tensor],
) -> Tensor:
    """DDIM from `sigma` to the cleaner `target`; with eta 0, that is Euler."""
    (a, b), (next_a, next_b) = convention(sigma), convention(target)
    if next_b == 0:
        return estimate
    fresh = eta * next_b * sqrt(max(0.0, 1 - (a * next_b / (next_a * b)) ** 2)) if next_a else 0.0
    kept = sqrt(max(0.0, next_b**2 - fresh**2)) / b
    x = (x * kept).add_(estimate, alpha=next_a - a * kept)
    return x.add_(noise(), alpha=fresh) if fresh else x


def extrapolate(
    convention: Convention, estimate: Tensor, previous: Tensor, sigmas: tuple[float, float, float]
) -> Tensor:
    """The estimate that makes `step` second order (DPM-Solver++ 2M). `sigmas` are the previous, this and the next."""
    before, now, after = (-inf if a == 0 else inf if b == 0 else log(a / b) for a, b in map(convention, sigmas))
    if not -inf < before < now or after == inf:
        return estimate
    return estimate.lerp(previous, -(after - now) / (2 * (now - before)))
