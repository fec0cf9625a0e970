"""Where a model's latent frames lie in time."""

from dataclasses import dataclass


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
