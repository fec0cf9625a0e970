"""History Guidance ("History-Guided Video Diffusion"), and the sliding rollout that it guides."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from ..plan import PAST, Role, Sweep, View, Window, roles_of

SCHEMES = ("fractional", "vanilla", "temporal", "combined")


@dataclass(frozen=True)
class Guidance:
    """D = D(H) + (scale - 1)·[mean of the scheme's branches - D(no history)]. Levels are noise levels."""

    scheme: str
    scale: float
    fractional_level: float
    top_level: float

    def views(self, shown: Sequence[float], history: Sequence[int]) -> tuple[View, ...]:
        """`shown` are those of the conditional branch, and `history` lists positions in the window."""

        def noised(positions: Sequence[int], level: float) -> tuple[float, ...]:
            return tuple(max(own, level) if place in positions else own for place, own in enumerate(shown))

        middle = len(history) // 2
        fractional = [noised(history, self.fractional_level)]
        temporal = (
            [noised(half, self.top_level) for half in (history[:middle], history[middle:])]
            if middle
            else [tuple(shown)]
        )
        branches = {
            "vanilla": [tuple(shown)],
            "fractional": fractional,
            "temporal": temporal,
            "combined": fractional * len(temporal) + temporal,
        }[self.scheme]
        hidden = noised(history, self.top_level)
        weights: dict[tuple[float, ...], float] = defaultdict(float, {tuple(shown): 1.0})
        for branch in branches:
            weights[branch] += (self.scale - 1) / len(branches)
        weights[hidden] -= self.scale - 1
        return tuple(
            View(sigmas, weight, text=float(index == 0), blind=index > 0 and sigmas == hidden)
            for index, (sigmas, weight) in enumerate(weights.items())
            if abs(weight) > 1e-9
        )


@dataclass(frozen=True)
class Rollout:
    window: int
    context: int
    guidance: Guidance
    stabilisation: float  # the level of generated history; frames that the user gave stay clean

    def __post_init__(self) -> None:
        if not 0 < self.context < self.window:
            raise ValueError(
                "context must hold at least one latent frame and leave room for another. Set it to -1 for half the window."
            )

    def sweeps(self, length: int, sigmas: Sequence[float], known: Set[int] = frozenset()) -> Iterator[Sweep]:
        """Generates the frames not `known` from first to last, each batch at one shared level after `context` frames.

        Known frames anywhere in a window are history too, which fills the gaps between keyframes.
        """
        window = min(self.window, length)
        context = self.context
        done = 0
        while (first := next((frame for frame in range(done, length) if frame not in known), None)) is not None:
            start = max(0, min(first - context, length - window))
            frames = tuple(range(start, start + window))
            done = start + window
            # A keyframe just past the window would follow frames that never saw it, so those wait for the next window.
            ahead = next(
                (frame for frame in range(done, min(length, done + (window - context) // 2 + 1)) if frame in known),
                None,
            )
            if ahead is not None and frames[-1] not in known:
                done = max(first + 1, min(done, ahead + 1 - (window - context)))
            roles = roles_of(frames, range(first, done), known)
            # What came before a keyframe would outvote it, so the video goes on from the keyframe alone.
            latest = max((frame for frame in known if frame < first and frame - 1 not in known), default=0)
            roles = tuple(Role.AHEAD if frame < latest else role for frame, role in zip(frames, roles, strict=True))
            history = tuple(position for position, role in enumerate(roles) if role in PAST)
            # The history keeps its level through all steps, and frames left for the next window stay noise.
            fixed = {Role.GIVEN: 0.0, Role.CONTEXT: self.stabilisation, Role.AHEAD: sigmas[0]}
            for sigma in sigmas[:-1]:
                shown = [fixed.get(role, sigma) for role in roles]
                yield Sweep([Window(frames, roles, self.guidance.views(shown, history), history)])
