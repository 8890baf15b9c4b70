"""Each picture as its structure's task shows it, and the report's growth charts."""

from functools import partial
from pathlib import Path

from calipers.core.task import Output, Pictures, ReportFigure
from calipers.drawing.plain import pictures_of
from calipers.fetal.charts import growth_charts
from calipers.fetal.growth import CHARTS
from calipers.images import Image
from calipers.tasks.fetal_biometry.result import BiometryResult
from calipers.tasks.fetal_biometry.structures import TASKS


def _write_overlay(image: Image, result: BiometryResult, stem: Path) -> list[Path]:
    return pictures_of(TASKS[result.kind]).overlay.write(image, result.as_routed(), stem)


def _case_figures(image: Image, result: BiometryResult) -> list[ReportFigure]:
    return pictures_of(TASKS[result.kind]).case_figures(image, result.as_routed())


PICTURES = Pictures(Output(_write_overlay, (".jpg",)), _case_figures, partial(growth_charts, list(CHARTS)))
