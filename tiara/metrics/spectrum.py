"""The time-frequency map of the paper's Figure 3: a short-time Fourier transform of each pixel, in mean power."""

from collections import deque

import cv2
import numpy as np

WINDOW = 32  # frames
SIDE = 32


class Spectrum:
    def __init__(self) -> None:
        self._recent: deque[np.ndarray] = deque(maxlen=WINDOW)
        self._columns: list[np.ndarray] = []

    def add(self, picture: np.ndarray) -> None:
        small = cv2.resize(picture, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        self._recent.append(small.mean(-1, dtype=np.float32).ravel() / 255)
        if len(self._recent) == WINDOW:
            self._columns.append(self._power())

    def _power(self) -> np.ndarray:
        pixels, window = np.stack(self._recent), np.blackman(len(self._recent) + 2)[1:-1, None]
        changes = (pixels - (pixels * window).sum(0) / window.sum()) * window / window.sum()
        return np.square(np.abs(np.fft.rfft(changes, WINDOW, axis=0))).mean(1, dtype=np.float32)

    def decibels(self) -> np.ndarray:
        """[frequency from 0 to half the frame rate, position of the window]"""
        return 10 * np.log10(np.stack(self._columns or [self._power()], 1) + 1e-9)
