"""How a task declares a figure, once, for the table, the range check and the DICOM report."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any, NamedTuple


class Code(NamedTuple):
    """A concept in DICOM's terms."""

    value: str
    scheme: str
    meaning: str


class ByColumn(NamedTuple):
    """A code that depends on another of the result's columns. A value that is not listed gives none.

    Example:
        >>> ByColumn("planes", {1: SINGLE_PLANE_DISCS, 2: BIPLANE_DISCS})
    """

    column: str
    codes: Mapping[Any, Code]


class Unit(NamedTuple):
    """A UCUM unit. One that `needs_calibration` is known only where the pixel size is."""

    symbol: str
    name: str
    needs_calibration: bool = False


MM = Unit("mm", "millimeter", needs_calibration=True)
MM2 = Unit("mm2", "square millimeter", needs_calibration=True)
MM3 = Unit("mm3", "cubic millimeter", needs_calibration=True)
ML = Unit("ml", "milliliter", needs_calibration=True)
CM = Unit("cm", "centimeter")
GRAMS = Unit("g", "gram", needs_calibration=True)
KG = Unit("kg", "kilogram")
DAYS = Unit("d", "day")
DEGREES = Unit("deg", "degree")
PERCENT = Unit("%", "percent")
PER_MINUTE = Unit("{H.B.}/min", "beats per minute")
PIXELS = Unit("{pixels}", "pixels")
NO_UNITS = Unit("1", "no units")


class Measurement(NamedTuple):
    """One column of a task's table.

    Attributes:
        name: The column, which ends in its unit.
        range: What anatomy allows. A value outside it is left out, and the result is sent for review.
        code: Its name in a DICOM report, which leaves out a measurement that has none.
        method: With `derivation`, such as the mean, qualifies the code.
        site: With `side`, the structure that is measured, if it is not the task's. Each has its group in a report.
        view: With `phase`, the picture's view and its moment in the heart's cycle.
        inferred_from: The measurements that it rests on, such as the age behind a centile.
        column: False for a value that a report needs, and the table does not.
    """

    name: str
    unit: Unit = NO_UNITS
    range: tuple[float, float] | None = None
    code: Code | None = None
    method: Code | ByColumn | None = None
    derivation: Code | None = None
    site: Code | None = None
    side: Code | None = None
    view: Code | ByColumn | None = None
    phase: Code | ByColumn | None = None
    inferred_from: tuple[str, ...] = ()
    column: bool = True


def measurement(unit: Unit = NO_UNITS, code: Code | None = None, **details: Any) -> Any:
    """Declare a field of a task's `Result` as a `Measurement` of that name. It is None until it is known.

    Args:
        unit: Such as `MM`.
        code: Its name in DICOM.
        details: The other attributes of `Measurement`.

    Example:
        >>> length_mm: float | None = measurement(MM, range=(35, 130))
    """
    return field(default=None, metadata={"measurement": Measurement("", unit, code=code, **details)})


def measurement_like(declared: Measurement, **changes: Any) -> Any:
    """Declare a field as another result declares one, such as an exam's as its files', with some attributes changed.

    Example:
        >>> hc_mm: float | None = measurement_like(HeadResult.declared()["hc_mm"])
    """
    return field(default=None, metadata={"measurement": declared._replace(**changes)})


def own_code(value: str, meaning: str) -> Code:
    """A code for a concept that the standard lacks. A scheme that starts with 99 is private."""
    return Code(value, "99CALIPERS", meaning)
