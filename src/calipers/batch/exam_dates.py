"""Dates as people and spreadsheets spell them."""

from __future__ import annotations

import re
from datetime import date, datetime

from calipers.errors import CalipersError

# A part that the text leaves out is taken from the default, so it shows as a difference between these two.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))


def parse_date(text: str) -> date:
    """The day that a text such as "2024-03-01", "25/03/2024" or "1 Mar 24" means.

    Raises:
        CalipersError: It is not a whole date, or it reads two ways, as "01/02/2024" does.
    """
    readings = _readings(text, _DEFAULTS[0])
    if not readings or readings != _readings(text, _DEFAULTS[1]):
        raise CalipersError(f"{text!r} is not a whole date; write it as 2024-03-25")
    if len(readings) > 1:
        days = [f"{day.day} {day:%B %Y}" for day in readings]
        raise CalipersError(
            f"the date {text!r} is ambiguous: it reads as {' or as '.join(days)}; write it year first, as {readings[0]}"
        )
    return readings[0]


def _readings(text: str, default: datetime) -> list[date]:
    from dateutil.parser import parse

    orders: list[dict[str, bool]] = [{"dayfirst": True}, {}]
    if re.match(r"\d{4}", text):
        orders = [{"yearfirst": True}]
    elif re.match(r"\d\d\W\d\d?\W\d\d?\b", text):  # all in figures, and with no century to mark the year
        orders.append({"yearfirst": True})
    try:
        return sorted({parse(text, default=default, ignoretz=True, **order).date() for order in orders})
    except (ValueError, OverflowError):
        return []
