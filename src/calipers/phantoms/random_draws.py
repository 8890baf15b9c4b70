"""Random draws, named for what the neck simulator asks of them."""

import cmath
import math

import numpy as np


class RandomDraws:
    def __init__(self, seed: int) -> None:
        self.generator = np.random.default_rng(seed)

    def of(self, probability: float) -> bool:
        return self.generator.random() < probability

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.generator.random()

    def scale(self, low: float, high: float) -> float:
        """Log-uniform: small values are as likely as large ones, ratio for ratio."""
        return low * (high / low) ** self.generator.random()

    def count(self, low: int, high: int) -> int:
        """Both ends included."""
        return int(self.between(low, high + 1))

    def direction(self) -> complex:
        return cmath.exp(2j * math.pi * self.generator.random())

    def offset(self, longest: float) -> complex:
        return self.between(0, longest) * self.direction()

    def wave(self, z: np.ndarray, shortest: float, longest: float) -> np.ndarray:
        """A sine of unit height along `z`, with a wavelength in the range given."""
        return np.sin(2 * math.pi * (z / self.scale(shortest, longest) + self.generator.random()))
