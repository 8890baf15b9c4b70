"""Gestational ages as clinics write them."""

import re

from calipers.errors import CalipersError

_AGE_RANGE_DAYS = (42, 315)


def parse_age_days(text: str) -> float:
    """Days from whole weeks, or from weeks and days such as "20+3" or "20w3d"."""
    match = re.fullmatch(r"(\d{1,2})\s*(?:w|(?:\+|w\s*\+?)\s*([0-6])d?)?", text.strip().lower())
    if not match:
        # Clinics write 20.3 both for 20.3 weeks and for 20 weeks and 3 days.
        raise CalipersError(f"give whole weeks or weeks+days, such as 20 or 20+3, not {text!r}")
    return 7.0 * int(match[1]) + int(match[2] or 0)


def checked_age_days(age_days: float) -> float:
    if not _AGE_RANGE_DAYS[0] <= age_days <= _AGE_RANGE_DAYS[1]:
        raise CalipersError(f"a gestational age of {age_days:g} days is not between 6 and 45 weeks")
    return float(age_days)


def in_weeks(age_days: float) -> str:
    """Such as "20w3d"."""
    return "{}w{}d".format(*divmod(round(age_days), 7))
