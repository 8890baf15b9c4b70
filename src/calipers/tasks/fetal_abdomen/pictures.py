"""The measured abdomen on its picture, and the report's growth chart."""

from functools import partial

from calipers.ellipses.pictures import ellipse_marks
from calipers.fetal.pictures import fetal_pictures

marks_of = partial(ellipse_marks, "outer skin (AC)", "its diameters")

PICTURES = fetal_pictures(marks_of, ["ac_mm"])
