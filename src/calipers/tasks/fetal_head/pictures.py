"""The measured head on its picture, and the report's growth chart."""

from __future__ import annotations

from functools import partial

from calipers.core.task import Pictures
from calipers.ellipses.pictures import OVERLAY, close_ups
from calipers.fetal.charts import growth_charts

PICTURES = Pictures(OVERLAY, partial(close_ups, "The outer skull"), partial(growth_charts, ["hc_mm"]))
