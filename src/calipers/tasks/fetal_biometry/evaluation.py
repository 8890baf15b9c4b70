"""How often a picture's plane is named rightly."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from calipers.core.scores import Prediction, ScoredCase, Scores, Scoring, Tables
from calipers.tasks.fetal_biometry.structures import kind_of
from calipers.transforms.fetal_planes import HEAD_PLANES

PLANES = (*HEAD_PLANES, "abdomen", "femur", "other")
_STANDARD_HEAD_PLANES = HEAD_PLANES[:3]


def _score(prediction: Prediction) -> ScoredCase:
    reference, plane = prediction.labelled[1].replace("thorax", "other"), prediction.result.plane or "other"
    scores = {"plane": plane, "reference_plane": reference, **prediction.result.values(["plane_probability"])}
    scores["kind_accuracy_percent"] = 100.0 * (kind_of(plane) == kind_of(reference))
    if reference in _STANDARD_HEAD_PLANES:
        scores[f"{reference}_recall_percent"] = 100.0 * (plane == reference)
    return ScoredCase(scores)


def _tables(scored: Sequence[ScoredCase]) -> Tables:
    pairs = [(each.scores["reference_plane"], each.scores["plane"]) for each in scored]
    rows: list[Scores] = [
        {"reference_plane": reference, **{plane: pairs.count((reference, plane)) for plane in PLANES}}
        for reference in sorted({reference for reference, _ in pairs})
    ]
    return {"confusion": rows}


def _figures(tables: Tables) -> dict[str, float]:
    rows = [row for row in tables["confusion"] if row["reference_plane"] in _STANDARD_HEAD_PLANES]
    recalls = [row[row["reference_plane"]] / sum(row[plane] for plane in PLANES) for row in rows]
    return {"head_plane_recall_percent": 100 * float(np.mean(recalls))} if recalls else {}


SCORING = Scoring(
    score=_score,
    averaged=("kind_accuracy_percent", *(f"{plane}_recall_percent" for plane in _STANDARD_HEAD_PLANES)),
    headline=("kind_accuracy_percent",),
    tables=_tables,
    figures=_figures,
)
