"""The ablation of Zhu, Fu and Chen on CAMUS validation, with their metrics.

    python benchmarks/left_ventricle_ablation.py DATA [BUNDLE...]

For the U-Net arm, train a bundle with --set 'network_options={"segmenter": "unet", "width": 0.25}'.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from calipers.core.scores import dice, mean_with_interval
from calipers.evaluation.scoring import held_out_cases
from calipers.runtime.model import Model
from calipers.tasks.cases import cases_for
from calipers.tasks.left_ventricle import TASK
from calipers.tasks.left_ventricle.cases import read_case
from calipers.transforms.keypoint_hull import convex_hull_merge, keypoint_triangle_filter, size_filter
from calipers.transforms.predictions import margins
from calipers.transforms.ventricle_keypoints import CAVITY, keypoints_from_mask

MIN_AREA_PX = 200  # the paper does not give its threshold


def arms(mask, keypoints, true_keypoints):
    filtered = keypoint_triangle_filter(mask, keypoints)
    return {
        "network alone": mask,
        "+ size threshold, hull": convex_hull_merge(size_filter(mask, MIN_AREA_PX)),
        "+ triangle": filtered,
        "+ triangle, hull": convex_hull_merge(filtered),
        "+ true triangle, hull": convex_hull_merge(keypoint_triangle_filter(mask, true_keypoints)),
    }


def metrics(mask, truth):
    """Foreground pixel accuracy, foreground IoU, relative area error, and Dice."""
    both, predicted, true = (mask & truth).sum(), mask.sum(), truth.sum()
    return both / true, both / (predicted + true - both), abs(predicted - true) / true, dice(mask, truth)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("bundles", nargs="*", default=["left_ventricle_fcn_keypoints"])
    arguments = parser.parse_args()
    cases, _ = held_out_cases(cases_for("left-ventricle", arguments.data / "camus"))
    for name in arguments.bundles:
        model = Model(TASK, TASK.bundle(name))
        scores, errors_mm, in_pieces = defaultdict(list), [], 0
        for case in cases:
            image, (labels,) = read_case(case)
            spacing_mm = image.calibration.spacing_mm
            prediction, true_keypoints = model.infer(model.prepare(image)), keypoints_from_mask(labels, spacing_mm)
            view, mask = prediction.window_on(prediction.input_affine), margins(prediction.values)[0] > 0
            keypoints = view.to_frame(prediction.meta["keypoints"][0])
            truth = view.sample(np.float32(labels == CAVITY)) > 0.5
            errors_mm.append(np.linalg.norm((keypoints - true_keypoints) * spacing_mm, axis=1))
            in_pieces += cv2.connectedComponents(mask.astype(np.uint8))[0] > 2
            for arm, cleaned in arms(mask, *map(view.from_frame, (keypoints, true_keypoints))).items():
                scores[arm].append(metrics(cleaned, truth))

        print(f"{name}: {in_pieces} of {len(cases)} in pieces; keypoint error {np.mean(errors_mm):.1f} mm")
        print(f"{'':24}accuracy     IoU  area error    Dice  IoU gain (95% interval)")
        for arm, rows in scores.items():
            gains = 100 * (np.array(rows) - scores["network alone"])[:, 1]
            gain = mean_with_interval(gains, [case["patient"] for case in cases])
            print(
                "{:24}{:8.2f}{:8.2f}{:12.2f}{:8.2f}  {:+.2f} ({:+.2f}, {:+.2f})".format(
                    arm, *100 * np.mean(rows, 0), *gain
                )
            )


if __name__ == "__main__":
    main()
