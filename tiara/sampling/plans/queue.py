"""The queue: frames start one block after another, and each sweep moves every started frame down one level."""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial

from ..plan import Role, Sweep, View, Window, roles_of
from ..posing import NOISE_SHARE
from .blocks import usual_overlap

PRESETS = ("default", "fifo", "miga")


@dataclass(frozen=True)
class Queue:
    window: int
    block: int = 1  # frames that share a level
    lag: int = 1  # sweeps from the start of one block to the start of the next
    context: int = 0  # cleaner frames that a window reads before those it writes
    context_noise: float = 0.0  # above 0, they pose as being at the written frames' sigma, with this share of its noise
    clean_given: bool = False  # whether frames that the user gave are exempt from that
    ahead: int = 0  # noisier frames that it reads after them
    guides: int = 0  # frames from further back, a block apart
    shifting: bool = False  # whether the seams between windows move with each sweep
    finish: int = 0  # last steps, which wait until the whole video has taken the others
    finish_together: bool = True  # at one shared level, or else as a second queue
    tail_correlation: float = 0.0
    history_scale: float = 1.0

    def __post_init__(self) -> None:
        if self.block < 1 or self.lag < 1:
            raise ValueError(
                "A block must hold a latent frame and trail the last by a step. Raise block and lag, or set them to -1."
            )
        if self.window - self.context - self.ahead - self.guides < 1:
            raise ValueError(
                "The context and guide frames fill the whole window, so none is left to generate. Lower them or raise window."
            )

    @classmethod
    def preset(cls, name: str, window: int, steps: int) -> "Queue":
        third = window // 3
        if name == "fifo":
            return cls(window, context=window // 2)
        if name == "miga":  # the proportions of its Wan settings: 21 frames, blocks of 7, 4 guides, 10 of 54 steps
            return cls(
                window,
                max(1, third),
                ahead=third,
                guides=round(window * 4 / 21),
                shifting=True,
                finish=round(steps * 10 / 54),
            )
        context = usual_overlap(window)  # for blocks that the user has set by hand
        return cls(
            window,
            window - context,
            lag=steps,
            context=context,
            context_noise=NOISE_SHARE,
            shifting=True,
            finish=steps // 4,
        )

    def sweeps(self, length: int, sigmas: Sequence[float], known: Set[int] = frozenset()) -> Iterator[Sweep]:
        """Frames that are `known` are clean from the start, and are only read."""
        queued = max(0, len(sigmas) - 1 - self.finish)
        yield from self._stage(0, length, sigmas[: queued + 1], known, self.lag, self.guides)
        if self.finish_together:
            yield from replace(self, history_scale=1.0)._stage(1, length, sigmas[queued:], known, 0, 0)
        else:
            yield from self._stage(1, length, sigmas[queued:], known, self.lag, 0)

    def _stage(
        self, stage: int, length: int, sigmas: Sequence[float], known: Set[int], lag: int, guides: int
    ) -> Iterator[Sweep]:
        steps = len(sigmas) - 1
        lag = min(lag, steps)
        given = next((frame for frame in range(length) if frame not in known), length)
        if not steps or given == length:
            return
        # The first block fills the first window. With nothing given, that is an ordinary clip, which also keeps the
        # causal first frame in its place.
        head = min(length, max(self.window, given + self.block)) if lag else length
        blocks = 1 + -(-(length - head) // self.block)

        def block_start(block: int) -> int:
            return min(length, head + (block - 1) * self.block) if block else given

        def sigma(sweep: int, frame: int) -> float:
            block = max(0, (frame - head) // self.block + 1)
            return 0.0 if frame in known else sigmas[max(0, min(steps, sweep - block * lag))]

        for sweep in range((blocks - 1) * lag + steps):
            first, last = (max(0, (sweep - steps) // lag + 1), sweep // lag) if lag else (0, 0)
            active = range(block_start(first), block_start(last + 1))
            windows = list(self._windows(active, length, partial(sigma, sweep), known, sweep, guides))
            yield Sweep(windows, stage, active.start - self.window - guides * self.block if lag else length)

    def _windows(
        self, active: range, length: int, sigma: Callable[[int], float], known: Set[int], sweep: int, guides: int
    ) -> Iterator[Window]:
        size = min(self.window, length)
        # Without guides, their room goes to context, so that no window but the first writes its first frame.
        context = self.context + self.guides - guides
        width = self.window - context - self.ahead - guides
        first = active.start
        while first < active.stop:
            spacing = min(self.block, (first - context) // guides) if guides else 0
            far = guides if spacing > 0 else 0
            start = max(0, min(first - context - guides + far, active.stop - size + far))
            if far and start < far:
                far, start = 0, max(0, min(first - context - guides, active.stop - size))
            end = start + size - far
            stop = active.stop if end >= active.stop else max(first + 1, end - self.ahead)
            if self.shifting and first == active.start and stop < active.stop:
                stop = max(first + 1, stop - sweep % width)
            spacing = min(self.block, start // far) if far else 0
            frames = (*(start - spacing * (far - index) + spacing // 2 for index in range(far)), *range(start, end))
            roles = roles_of(frames, range(first, stop), known, far)
            if Role.WRITE in roles:
                # Most models never saw a clean frame beside noise, so a start picture poses under every preset.
                is_opening = frames[0] == 0 and roles[0] is Role.GIVEN and not self.clean_given
                share = self.context_noise or (NOISE_SHARE / 3 if is_opening else 0.0)
                own = sigma(frames[roles.index(Role.WRITE)])
                floors = dict.fromkeys(Role, own if self.context_noise else 0.0)
                floors[Role.GIVEN] = own if share and not self.clean_given else 0.0
                shown = tuple(max(sigma(frame), floors[role]) for frame, role in zip(frames, roles, strict=True))
                anchors = tuple(
                    place for place, frame in enumerate(frames) if place < far or frame < active.start or frame in known
                )
                view = View(shown, text=1.0, noise_share=share or 1.0, history_scale=self.history_scale)
                yield Window(frames, roles, (view,), anchors)
            first = stop
