"""Whether new weights are better by more than noise."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

_CONFIDENCE = 0.95
_LEAST_GAIN = 0.002
# Before any patient is seen, equally good weights are taken to differ by this much on one, in Dice or as a share of
# what the old weights fall short by. That belief counts for as many patients as it has degrees of freedom.
_USUAL_SPREAD, _USUAL_SPREAD_SHARE, _ITS_FREEDOM = 0.01, 0.2, 4


class Comparison(NamedTuple):
    """Mean Dice over the held-out patients, and the gain that chance would seldom give."""

    before: float
    after: float
    needed: float
    patients: int

    @property
    def is_gain(self) -> bool:
        return self.after - self.before > self.needed

    def __str__(self) -> str:
        scores = f"Dice on {self.patients} held-out patient(s) was {self.before:.4f} before and {self.after:.4f} after"
        return f"{scores}; a gain counts from {self.needed:.4f}"


def compare(before: Sequence[float], after: Sequence[float], patients: Sequence[str]) -> Comparison:
    """A one-sided paired t-test over patients, given each case's Dice and patient.

    Two or three patients may agree by luck, so their variance is moderated by a usual one, as in Smyth (2004),
    doi:10.2202/1544-6115.1027.
    """
    by_patient = defaultdict(list)
    for patient, *scores in zip(patients, before, after, strict=True):
        by_patient[patient].append(scores)
    old, new = np.array([np.mean(scores, axis=0) for scores in by_patient.values()]).T
    usual = max(_USUAL_SPREAD, _USUAL_SPREAD_SHARE * (1 - np.median(old)))
    freedom = _ITS_FREEDOM + len(old) - 1
    variance = (_ITS_FREEDOM * usual**2 + len(old) * np.var(new - old)) / freedom
    needed = stdtrit(freedom, _CONFIDENCE) * np.sqrt(variance / len(old))
    return Comparison(float(old.mean()), float(new.mean()), max(float(needed), _LEAST_GAIN), len(old))
