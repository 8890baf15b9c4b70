"""The option that every fetal task takes."""

from calipers.core.gestation import checked_age_days, parse_age_days
from calipers.core.task import Option
from calipers.fetal.growth import at_age

AGE = Option(
    "age_days",
    "--age",
    "WEEKS",
    "the known age, such as 20+3; gives the centile",
    parse=parse_age_days,
    check=checked_age_days,
    apply=at_age,
)
