"""Whether new weights are better by more than noise."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, stdtrit

_CONFIDENCE = 0.95
_LEAST_GAIN = 0.002
_FEWEST_SIGNS = 5  # that can pass a sign test at that confidence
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

    @property
    def is_loss(self) -> bool:
        return self.before - self.after > self.needed

    def __str__(self) -> str:
        scores = f"Dice on {self.patients} held-out patient(s) was {self.before:.4f} before and {self.after:.4f} after"
        return f"{scores}; a gain counts from {self.needed:.4f}"


class Refusals(NamedTuple):
    """Of the rejected images, how many the old weights outlined, and how many of those the new ones decline.

    Attributes:
        spoilt: How many images the new weights get wrong and the old did not: outlined though rejected, or the reverse.
    """

    outlined: int
    mended: int
    spoilt: int

    @property
    def is_gain(self) -> bool:
        """A sign test: chance alone would put each on either side."""
        return not self.spoilt and self.mended > 0 and bdtrc(self.mended - 1, self.outlined, 0.5) < 1 - _CONFIDENCE

    def __str__(self) -> str:
        mended = f"{self.mended} of the {self.outlined} rejected image(s) that were outlined are declined"
        too_few = " (it takes five to count)" if self.outlined < _FEWEST_SIGNS else ""
        return f"{mended}{too_few}, and {self.spoilt} other(s) went wrong"


def count_refusals(before: Sequence[float], after: Sequence[float], rejected: Sequence[bool]) -> Refusals:
    """From each case's Dice, which is 0 where a rejected image is outlined, or an outlined one is missed."""
    was_wrong, is_wrong = np.equal(before, 0), np.equal(after, 0)
    outlined = was_wrong & np.array(rejected)
    return Refusals(int(outlined.sum()), int((outlined & ~is_wrong).sum()), int((is_wrong & ~was_wrong).sum()))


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
