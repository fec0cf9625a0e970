"""Where a model's latent frames lie in time."""

from dataclasses import dataclass
from math import ceil


@dataclass(frozen=True)
class TimeGrid:
    """A causal VAE: the first latent frame holds one picture, and each later one `stride` video frames."""

    stride: int
    period: int = 1  # a window must start on a multiple of this many latent frames

    def video_frame(self, latent: int) -> int:
        """The last video frame that a latent frame holds."""
        return latent * self.stride

    def frames_in(self, latents: int) -> int:
        """The video frames of a clip."""
        return self.video_frame(latents - 1) + 1

    def latents_for(self, video_frames: int) -> int:
        return (video_frames - 1) // self.stride + 1

    def latents_in(self, video_frames: int) -> int:
        """The same for a stretch in mid-video, which has no single first picture."""
        return max(min(video_frames, 1), round(video_frames / self.stride))

    def clip_latents(self, video_frames: int) -> int:
        """The length that the model's own empty latent node makes of this many frames."""
        return self.latents_for(video_frames)

    def frames_covering(self, video_frames: int) -> int:
        """The shortest clip that the model can make with at least this many."""
        latents = self.clip_latents(video_frames)
        return self.frames_in(latents + (self.frames_in(latents) < video_frames))


@dataclass(frozen=True)
class ChunkedGrid(TimeGrid):
    """MiniMax H3: each five latent frames hold 1, 4, 4, 4 and 4 video frames, and a clip ends after the second."""

    stride: int = 4
    period: int = 5

    def video_frame(self, latent: int) -> int:
        return latent // 5 * 17 + latent % 5 * 4

    def latents_for(self, video_frames: int) -> int:
        return (video_frames - 1) // 17 * 5 + (video_frames - 1) % 17 // 4 + 1

    def clip_latents(self, video_frames: int) -> int:
        return 2 + 5 * -(-max(0, video_frames - 5) // 17)


@dataclass(frozen=True)
class SoundGrid:
    """Each place is worked out from the start of the video, so rounding never adds up to a slip."""

    rate: int  # latents a second
    channels: int
    axis: int  # of time, in the sound's latent
    fps: float  # the video's, unless its conditioning says otherwise
    rounds_up: bool

    def latents_for(self, video_frames: int) -> int:
        """The length that the model's own empty latent node gives a clip."""
        exact = video_frames / self.fps * self.rate
        return ceil(exact) if self.rounds_up else round(exact)

    def latent_at(self, video_frame: int) -> int:
        return round(video_frame / self.fps * self.rate)


@dataclass(frozen=True)
class Stretch:
    """Lays a clip over a video of another length: its `ending` goes to the end, and the frame before fills the gap."""

    own: int
    length: int
    ending: int = 0

    @property
    def filler(self) -> int:
        return self.own - self.ending - 1

    def source(self, frame: int) -> int:
        return frame - self.length + self.own if frame >= self.length - self.ending else min(frame, self.filler)
