"""A film as shots. Each is sampled like a video of its own, so a change in one leaves the others alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..plan import Window
from .blocks import Blocks

Loras = tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class Shot:
    """A clip opens with a latent frame of another kind than the rest. So a later shot has `lead` frames of its own,
    which lie under the end of the shot before it and are not shown."""

    frames: range  # latent frames, with the lead
    lead: int = 0
    number: int = 0
    given: int = 0  # leading frames that are there already
    is_cut: bool = False
    picture: int | None = None  # that it starts on
    end_picture: int | None = None  # that it leads to
    is_staged: bool = False  # whether a window that is not shown makes its start picture
    has_known_subject: bool = False
    recalls: "Recall | None" = None  # what that window starts on, if not the video's start picture
    times: range | None = None  # the video frames whose prompts it may read


@dataclass(frozen=True)
class Recall:
    """Where a subject was first seen: on the last picture of these latent frames."""

    shot: Shot
    frames: range

    @property
    def picture(self) -> int | None:
        """The script's, if it is one."""
        return self.shot.picture if self.frames.stop == self.shot.frames.start + 1 else None


@dataclass(frozen=True)
class Setting:
    """What holds for the windows from one latent frame on."""

    frame: int = 0
    seed: int | None = None
    loras: Loras = ()


@dataclass(frozen=True)
class Step:
    window: Window
    shot: Shot
    setting: Setting
    kept: range  # the frames that it writes and no later window writes again
    has_ending: bool = False  # whether it ends on an end picture, or on frames that are kept
    follows_kept: bool = False  # whether its context is to stay exactly as it is
    is_staging: bool = False
    follows_change: bool = False  # whether its context was made while the prompt changed

    @property
    def shown(self) -> range:
        """The frames of the video that come from this window."""
        return range(max(self.kept.start, self.shot.frames.start + self.shot.lead), self.kept.stop)


def steps(
    blocks: Blocks, shot: Shot, settings: Sequence[Setting], span: range | None, ahead: int, has_ending: bool
) -> Iterator[Step]:
    """The windows that make `span` of a shot, or all of it. They read up to `ahead` frames after a span.

    A new setting starts a new window. The one before is made as if it did not, so that it can be reused.
    """
    origin, whole = shot.frames.start, range(shot.frames.start + shot.given, shot.frames.stop)
    span = whole if span is None else range(whole.start if span.start <= origin + shot.lead else span.start, span.stop)
    span = range(max(span.start, whole.start), min(span.stop, whole.stop))
    ahead, done = min(ahead, whole.stop - span.stop), span.start
    blocks = replace(blocks, unsettled={frame - origin for frame in blocks.unsettled})
    is_led = bool(ahead) or shot.end_picture is not None
    while done < span.stop:
        local = next(blocks.windows(span.stop - origin, done - origin, has_ending or is_led, ahead))
        window = replace(local, frames=tuple(origin + frame for frame in local.frames))
        shown = max(done, origin + shot.lead)
        setting = [each for each in settings if each.frame <= shown][-1]
        stop = min([window.written[-1] + 1, *(each.frame for each in settings if each.frame > shown)])
        if shot.is_staged and done == whole.start:
            yield Step(window, shot, setting, range(done, done), is_staging=True)
        ends = is_led and window.written[-1] + 1 == span.stop
        yield Step(window, shot, setting, range(done, stop), ends, done == span.start > whole.start)
        done = stop
