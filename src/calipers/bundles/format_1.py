"""The migration from bundle format 1, whose inference.json held its steps' parameters and named none of them.

Each such bundle has the method of one that we ship. It gets that one's configs, with its own values put in.
"""

from typing import Any

from calipers.bundles.configs import Config
from calipers.bundles.format_1_recipes import upgraded_recipes

_SUCCESSORS = {
    "region": "fetal_head_fusion_unetpp",
    "skull_line": "fetal_head_dual_branch",
    "two_looks": "left_ventricle",
    "one_look": "left_ventricle_fcn_keypoints",
}
_RUN_ITEMS = ("save", "spacing_mm", "spacing_csv", "age_days", "exams", "seeds", "device", "dataset_dir", "output_dir")


def successor(old: Config) -> str:
    """The shipped bundle with the method of this inference.json."""
    steps = old["pipeline"]["steps"]
    if "segmenter" in steps:
        return "carotid_wall_dcaw"
    return "fetal_head" if "edge" in steps else _SUCCESSORS[steps.get("outline", steps)["method"]]


def upgraded(old: dict[str, Any], shipped: dict[str, Any]) -> dict[str, Any]:
    """A bundle's configs by stem, given those of its `successor`. Both are used up."""
    inference = shipped["inference"]
    inference |= {name: old["inference"][name] for name in (*_RUN_ITEMS, "network_def") if name in old["inference"]}
    pipeline = inference["pipeline"] = old["inference"]["pipeline"] | {"format": 2}
    moves = {"fetal-head": _move_head, "left-ventricle": _move_ventricle, "carotid-wall": _move_carotid}
    moves[pipeline["task"]](inference, pipeline["steps"])
    if "metadata" in old:
        old["metadata"]["network_data_format"]["outputs"] = shipped["metadata"]["network_data_format"]["outputs"]
    return old | upgraded_recipes(old, shipped) | {"inference": inference, "evaluate": shipped["evaluate"]}


def _move_head(inference: dict[str, Any], steps: dict[str, Any]) -> None:
    outline, (*cleaning, fit) = steps["outline"], inference["postprocessing"]["transforms"]
    inference["inferer"]["spatial_size"] = inference["pipeline"]["networks"]["outline"]["input_shape"][:0:-1]
    inference["pipeline"]["parts"] = {"planes": "fetal_planes"}
    inference["network_def"]["own_checker"] = True
    inference["pipeline"]["ranges"] = {"hc_mm": steps["judge"].pop("hc_range_mm")}
    if outline.pop("method") == "region":
        fit["trim_above"] = outline.pop("trim_above", None)
    elif dbscan := outline.pop("dbscan"):
        cleaning[-1].update(dbscan)
    else:
        cleaning.pop()
    inference["postprocessing"]["transforms"] = [*cleaning, fit]


def _move_ventricle(inference: dict[str, Any], steps: dict[str, Any]) -> None:
    networks, inferer = inference["pipeline"]["networks"], inference["inferer"]
    inference["pipeline"]["ranges"] = {"length_mm": steps["judge"].pop("length_mm")}
    if steps.pop("method") == "one_look":
        inferer["side"] = networks["segmenter"]["input_shape"][-1]
    else:
        inferer["locator_side"] = networks["locator"]["input_shape"][-1]
        inferer["spatial_size"] = networks["outliner"]["input_shape"][:0:-1]
        inferer |= {name: steps.pop(name) for name in ("give_up_below", "reframe_beyond", "still_zooms")}
    triangle, *_, trace = inference["postprocessing"]["transforms"]
    hull = [{"_target_": "calipers.transforms.ConvexHullMerged", "keys": "pred"}] if steps.pop("hull") else []
    inference["postprocessing"]["transforms"] = [triangle, *hull, trace]


def _move_carotid(inference: dict[str, Any], steps: dict[str, Any]) -> None:
    inference["inferer"] |= {name: steps.pop(name) for name in ("locator", "segmenter")}
