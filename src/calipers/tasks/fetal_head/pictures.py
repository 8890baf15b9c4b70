"""The measured head on its picture, and the report's growth chart."""

from functools import partial

from calipers.ellipses.pictures import ellipse_marks
from calipers.fetal.pictures import fetal_pictures

marks_of = partial(ellipse_marks, "outer skull (HC)", "BPD and OFD")

PICTURES = fetal_pictures(marks_of, ["hc_mm"])
