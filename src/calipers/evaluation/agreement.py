"""How well two sets of measurements of the same cases agree."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtri, stdtrit

LEAST_CASES = 3
LIMIT_SDS = 1.96
_UPPER_TAIL = 0.975


class Estimate(NamedTuple):
    """A figure, and its 95% confidence interval."""

    value: float
    low: float
    high: float


class Agreement(NamedTuple):
    """Differences are the first set less the second, in their own unit.

    Attributes:
        bias: The mean difference.
        lower_limit: With `upper_limit`, the bias less and plus 1.96 SD, between which 95% of differences should lie.
        icc: ICC(2,1); not a number if no measurement differs from another.
    """

    case_count: int
    bias: Estimate
    sd: float
    lower_limit: Estimate
    upper_limit: Estimate
    mean_absolute_difference: float
    icc: Estimate


def agreement(first: ArrayLike, second: ArrayLike) -> Agreement:
    """The figures of Bland and Altman (1986), and the ICC.

    Args:
        first: One number a case, for at least three cases.
        second: The same cases' other numbers.

    Example:
        >>> agreement([171.2, 250.3, 301.0], [170.0, 252.0, 299.5]).bias.value
    """
    pairs = np.column_stack([first, second]).astype(float)
    differences, count = pairs[:, 0] - pairs[:, 1], len(pairs)
    bias, sd, t = float(differences.mean()), float(differences.std(ddof=1)), float(stdtrit(count - 1, _UPPER_TAIL))
    limit_error = sd * (1 / count + LIMIT_SDS**2 / (2 * (count - 1))) ** 0.5
    return Agreement(
        case_count=count,
        bias=_around(bias, t * sd / count**0.5),
        sd=sd,
        lower_limit=_around(bias - LIMIT_SDS * sd, t * limit_error),
        upper_limit=_around(bias + LIMIT_SDS * sd, t * limit_error),
        mean_absolute_difference=float(np.abs(differences).mean()),
        icc=intraclass_correlation(pairs),
    )


def intraclass_correlation(ratings: np.ndarray) -> Estimate:
    """Shrout and Fleiss's ICC(2,1) of (cases, raters): two-way, of absolute agreement, for a single measurement."""
    n, k = ratings.shape
    if not np.ptp(ratings, axis=1).any():
        return _around(1.0 if np.ptp(ratings) else np.nan, 0.0)
    centred = ratings - ratings.mean()
    of_cases, of_raters = centred.mean(axis=1, keepdims=True), centred.mean(axis=0)
    # The mean squares of the analysis of variance.
    cases, raters = k * (of_cases**2).sum() / (n - 1), n * (of_raters**2).sum() / (k - 1)
    error = ((centred - of_cases - of_raters) ** 2).sum() / ((n - 1) * (k - 1))
    icc = (cases - error) / (cases + (k - 1) * error + k * (raters - error) / n)
    # Satterthwaite's degrees of freedom, for the interval.
    rater_part, error_part = k * icc * raters, (n * (1 + (k - 1) * icc) - k * icc) * error
    with np.errstate(invalid="ignore"):  # cases that do not differ have no interval
        freedom = (rater_part + error_part) ** 2 / (rater_part**2 / (k - 1) + error_part**2 / ((n - 1) * (k - 1)))
    f_low, f_high = fdtri(n - 1, freedom, _UPPER_TAIL), fdtri(freedom, n - 1, _UPPER_TAIL)
    rest = k * raters + (k * n - k - n) * error
    low = n * (cases - f_low * error) / (f_low * rest + n * cases)
    high = n * (f_high * cases - error) / (rest + n * f_high * cases)
    return Estimate(float(icc), float(low), float(high))


def _around(value: float, reach: float) -> Estimate:
    return Estimate(value, value - reach, value + reach)
