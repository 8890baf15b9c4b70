"""The measured abdomen on its picture, and the report's growth chart."""

from functools import partial

from calipers.core.task import Pictures
from calipers.ellipses.pictures import OVERLAY, close_ups
from calipers.fetal.charts import growth_charts

PICTURES = Pictures(OVERLAY, partial(close_ups, "The skin's outer edge"), partial(growth_charts, ["ac_mm"]))
