"""Size for age, by the INTERGROWTH-21st standards. Outside a chart's range the answer is None.

The age must be known from elsewhere: scoring a size against its own age estimate is circular.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from math import exp, log
from typing import NamedTuple, TypeVar

from calipers.core.gestation import in_weeks
from calipers.core.result import Result

MAX_Z_SCORE = 4.0
_ADVICE = "check the age, the pixel size and the outline"

Scored = TypeVar("Scored", bound=Result)


class Normal(NamedTuple):
    """The sizes at one age."""

    mean: float
    deviation: float

    def z_score(self, size: float) -> float:
        return (size - self.mean) / self.deviation

    def size_at(self, z_score: float) -> float:
        return self.mean + z_score * self.deviation


class LogLms(NamedTuple):
    """The weights at one age: Cole's power, median and coefficient of variation, all of the weight's logarithm."""

    power: float
    median: float
    variation: float

    def z_score(self, size: float) -> float:
        return ((log(size) / self.median) ** self.power - 1) / (self.power * self.variation)

    def size_at(self, z_score: float) -> float:
        return exp(self.median * (1 + self.power * self.variation * z_score) ** (1 / self.power))


class Chart(NamedTuple):
    """One measurement's standard. `at_weeks` takes the exact age, and holds within `weeks`.

    Example:
        >>> centile(CHARTS["ac_mm"].z_score(147.7, age_days=140))
    """

    name: str
    unit: str
    at_weeks: Callable[[float], Normal | LogLms]
    weeks: tuple[float, float] = (14.0, 40.0)

    def covers(self, age_days: float) -> bool:
        return self.weeks[0] <= age_days / 7 <= self.weeks[1]

    def z_score(self, size: float, age_days: float) -> float | None:
        return self.at_weeks(age_days / 7).z_score(size) if self.covers(age_days) else None

    def misfit(self, size: float, age_days: float) -> str:
        """Why the size does not fit the age, if so. Off the chart, its nearer end bounds the size on one side."""
        weeks = min(max(age_days / 7, self.weeks[0]), self.weeks[1])
        z_score = self.at_weeks(weeks).z_score(size)
        if abs(z_score) <= MAX_Z_SCORE:
            return ""
        if self.covers(age_days):
            return f"the z-score of {self.name} is {z_score:.1f}"
        if (age_days / 7 < weeks) == (z_score > 0):
            return f"an {self.name} of {size:.0f} {self.unit} does not fit an age of {in_weeks(age_days)}"
        return ""


# Papageorghiou et al. 2014, doi:10.1016/S0140-6736(14)61490-2. `g` is the age in weeks.
def _head_circumference(g: float) -> Normal:
    mean = -28.2849 + g**2 * (1.69267 - 0.397485 * log(g))
    return Normal(mean, 1.98735 + g**3 * (0.0136772 - 0.00726264 * log(g) + 0.000976253 * log(g) ** 2))


def _biparietal_diameter(g: float) -> Normal:
    mean = 5.60878 + 0.158369 * g**2 - 0.00256379 * g**3
    return Normal(mean, exp(0.101242 + g**3 * (0.00150557 - 0.000771535 * log(g) + 0.0000999638 * log(g) ** 2)))


def _occipitofrontal_diameter(g: float) -> Normal:
    mean = -12.4097 + g**2 * (0.626342 - 0.148075 * log(g))
    return Normal(mean, exp(-0.880034 + g**2 * (0.0631165 - 0.0317136 * log(g) + 0.00408302 * log(g) ** 2)))


def _abdominal_circumference(g: float) -> Normal:
    mean = -81.3243 + 11.6772 * g - 0.000561865 * g**3
    return Normal(mean, -4.36302 + 0.121445 * g**2 + g**3 * (-0.0130256 + 0.00282143 * log(g)))


def _femur_length(g: float) -> Normal:
    return Normal(-39.9616 + 4.32298 * g - 0.0380156 * g**2, exp(0.605843 - 42.0014 / g**2 + 0.00000917972 * g**3))


def _hadlock_weight(g: float) -> LogLms:
    """Stirnemann et al. 2020, doi:10.1002/uog.22000: the standard for Hadlock's weight from HC, AC and FL."""
    inverse_square, log_tenth = (g / 10) ** -2, log(g / 10)
    return LogLms(
        9.43643 + inverse_square * (9.41579 - 83.54220 * log_tenth),
        -2.42272 + 1.86478 * g**0.5 - 1.93299e-5 * g**3,
        0.0193557 + inverse_square * (0.0310716 - 0.0657587 * log_tenth),
    )


def _intergrowth_weight(g: float) -> LogLms:
    """Stirnemann et al. 2017, doi:10.1002/uog.17347."""
    return LogLms(
        -4.257629 - 2162.234 / g**2 + 0.0002301829 * g**3,
        4.956737 + g**3 * (0.0005019687 - 0.0001227065 * log(g)),
        1e-4 * (-6.997171 + g**3 * (0.057559 - 0.01493946 * log(g))),
    )


# By the column that they score.
CHARTS: Mapping[str, Chart] = {
    "hc_mm": Chart("HC", "mm", _head_circumference),
    "bpd_mm": Chart("BPD", "mm", _biparietal_diameter),
    "ofd_mm": Chart("OFD", "mm", _occipitofrontal_diameter),
    "ac_mm": Chart("AC", "mm", _abdominal_circumference),
    "fl_mm": Chart("FL", "mm", _femur_length),
    "efw_g": Chart("EFW", "g", _hadlock_weight, (18.0, 41.0)),
    "efw_intergrowth_g": Chart("INTERGROWTH EFW", "g", _intergrowth_weight, (22.0, 40.0)),
}


def centile(z_score: float) -> float:
    return 50 * math.erfc(-z_score / math.sqrt(2))


def at_age(result: Scored, age_days: float) -> Scored:
    """The result with its centiles and z-scores at this age, and for review if a size does not fit that.

    A size such as `ac_mm` is scored if the result declares `ac_centile`. It may declare `ac_z_score` too.
    """
    declared = result.declared()
    figures: dict[str, float | None] = {"age_days": age_days}
    misfits = []
    for column, chart in CHARTS.items():
        stem, size = column.rpartition("_")[0], getattr(result, column, None)
        if size is None or f"{stem}_centile" not in declared:
            continue
        z_score = chart.z_score(size, age_days)
        figures |= {f"{stem}_z_score": z_score, f"{stem}_centile": None if z_score is None else centile(z_score)}
        misfits.append(chart.misfit(size, age_days))
    scored = replace(result, **{name: value for name, value in figures.items() if name in declared})  # type: ignore[arg-type]
    named = ", and ".join([*filter(None, misfits)][:3])
    return scored.doubted(named and f"{named}: {_ADVICE}")


def is_sound(result: Result) -> bool:
    """Whether a measured picture passed its own checks. A size that misfits the age may mean a wrong age instead."""
    return result.status == "ok" or all(reason.endswith(_ADVICE) for reason in result.reason.split("; "))
