"""Measures that rest on optical flow. OpenCV's DIS flow stands in for the papers' RAFT and AMT networks."""

import cv2
import numpy as np

Picture = np.ndarray  # [height, width, 3], 8 bits
Flow = np.ndarray  # [height, width, (x, y)], in pixels

SHORTEST, LONGEST = 64, 480  # sides of the picture on which flow is found; DIS needs the first


def _resized(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if size[0] < image.shape[1] else cv2.INTER_LINEAR)


def _rescaled(flow: Flow, size: tuple[int, int]) -> Flow:
    return _resized(flow, size) * np.divide(size, flow.shape[1::-1], dtype=np.float32)


def _sample(image: np.ndarray, flow: Flow) -> np.ndarray:
    """The image at p + flow(p)."""
    x, y = np.arange(flow.shape[1], dtype=np.float32), np.arange(flow.shape[0], dtype=np.float32)[:, None]
    return cv2.remap(image, flow[..., 0] + x, flow[..., 1] + y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _square(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...c,...c", vectors, vectors)


def warping_error(first: np.ndarray, second: np.ndarray, forward: Flow, backward: Flow) -> float:
    """The squared error, summed over channels, at pixels that are neither hidden nor on a motion's edge."""
    back = _sample(backward, forward)
    hidden = _square(forward + back) > 0.01 * (_square(forward) + _square(back)) + 0.5
    slopes = _square(np.diff(forward, axis=0, append=forward[-1:])) + _square(
        np.diff(forward, axis=1, append=forward[:, -1:])
    )
    kept = ~hidden & (slopes <= 0.01 * _square(forward) + 0.002)
    errors = _square(first - _sample(second, forward))
    return float((errors[kept] if kept.any() else errors).mean())  # a pair with nothing in common is no perfect pair


class Tracker:
    """For pictures of one size."""

    def __init__(self, height: int, width: int) -> None:
        self.full, self.half = (width, height), (max(1, width // 2), max(1, height // 2))
        scale = min(0.5, LONGEST / max(height, width))
        self.working = (max(SHORTEST, round(width * scale)), max(SHORTEST, round(height * scale)))
        self.dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        self.dis.setFinestScale(int(min(self.working) >= 2 * SHORTEST))

    def _flows(self, first: Picture, second: Picture) -> tuple[Flow, Flow]:
        a, b = (cv2.cvtColor(_resized(picture, self.working), cv2.COLOR_RGB2GRAY) for picture in (first, second))
        return self.dis.calc(a, b, None), self.dis.calc(b, a, None)  # type: ignore[call-overload]

    def step(self, first: Picture, second: Picture) -> tuple[float, float]:
        """The mean of the largest 5% of the flow, in pixels of the pictures given, and the warping error."""
        forward, backward = self._flows(first, second)
        speeds = np.sqrt(_square(forward * np.divide(self.full, self.working, dtype=np.float32))).ravel()
        largest = np.partition(speeds, cut := int(0.95 * len(speeds)))[cut:]
        a, b = (_resized(picture, self.half).astype(np.float32) / 255 for picture in (first, second))
        return float(largest.mean()), warping_error(a, b, _rescaled(forward, self.half), _rescaled(backward, self.half))

    def between(self, first: Picture, second: Picture) -> Picture:
        """The picture half way in time."""
        forward, backward = self._flows(first, second)
        half = _rescaled((forward - backward) / 4, self.full)
        return cv2.addWeighted(_sample(first, -half), 0.5, _sample(second, half), 0.5, 0)
