"""The left ventricle for annotators: clicks choose the regions that are kept, and bend one frame's contour."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from calipers.core.annotation import Annotation, Clicks, Curve, Markup, honour_clicks, on_frame
from calipers.images import Image
from calipers.runtime.model import Model
from calipers.tasks.left_ventricle.result import VentricleResult
from calipers.transforms.cavity_outline import CavityOutline, cavity_margin, enlarged
from calipers.transforms.contour_clicks import bend_contour, evenly_spaced, local
from calipers.transforms.contours import fill_contour, subpixel_contour
from calipers.transforms.keypoint_hull import convex_hull_merge, keypoint_triangle_filter
from calipers.transforms.raster import Raster
from calipers.transforms.ventricle_keypoints import ATRIUM, CAVITY, MYOCARDIUM

# How far along each label's contour a click reaches. The myocardium's runs round both of its faces.
_REACH = {CAVITY: 0.06, MYOCARDIUM: 0.02, ATRIUM: 0.08}


def refine(image: Image, model: Model, result: VentricleResult, clicks: Clicks) -> np.ndarray:
    inside, outside = clicks.inside[:, :2], clicks.outside[:, :2]
    mask = np.zeros(image.pixels.shape[1:], np.uint8)
    outline = result.outlines[clicks.frame] if result.outlines else None
    prediction = result.prediction if outline else None
    if outline is None and len(inside):
        outline = _outline_despite_doubts(image, model, clicks.frame)
    if outline is None:
        return honour_clicks(mask, inside, outside, clicks.label)
    outline.paint(mask)
    contour: np.ndarray | None = outline.contour
    if clicks.label != CAVITY:
        contour = subpixel_contour((mask == clicks.label) - np.float32(0.5))
    elif prediction:
        contour = _with_chosen_pieces(outline, prediction, clicks)
    if contour is not None and len(contour) > 2 and len(inside) + len(outside):
        to_square = np.divide(image.pixel_shape, max(image.pixel_shape))
        bent = bend_contour(
            evenly_spaced(contour * to_square), inside * to_square, outside * to_square, local(_REACH[clicks.label])
        )
        mask[mask == clicks.label] = MYOCARDIUM if clicks.label == CAVITY and (mask == MYOCARDIUM).any() else 0
        fill_contour(mask, bent / to_square, clicks.label)
    return honour_clicks(mask, inside, outside, clicks.label)


def markups(image: Image, result: VentricleResult) -> list[Markup]:
    """The contour and the long axis: at end-diastole and end-systole, or else on the first outlined frame."""
    frames = {"ED ": result.ed_frame, "ES ": result.es_frame}
    if result.ed_frame is None:
        frames = {"": next(frame for frame, outline in enumerate(result.outlines) if outline)}
    shapes = []
    for phase, frame in frames.items():
        outline, cavity = result.outlines[frame or 0], result.cavities[frame or 0]
        assert outline and cavity
        apex, *roots = outline.keypoints
        drawn = {
            f"{phase}{result.headline().partition(' (')[0]}": evenly_spaced(outline.contour, 32),
            f"{phase}length {cavity.length:.1f} {'mm' if cavity.calibrated else 'px'}": np.array(
                [apex, np.mean(roots, axis=0)]
            ),
        }
        shapes += [Markup(caption, on_frame(points, frame)) for caption, points in drawn.items()]
    return shapes


def curve(result: VentricleResult) -> Curve | None:
    if len(result.cavities) < 2:
        return None
    scale, unit = (1e-3, "mL") if result.calibrated else (1.0, "px³")
    volumes = [cavity.volume * scale if cavity else None for cavity in result.cavities]
    return Curve(volumes, unit, [(beat.ed_frame, beat.es_frame, beat.ef_percent) for beat in result.beats])


def uncertainty(image: Image, model: Model, result: VentricleResult) -> float:
    """The Dice that the network expects to lose, and the share of frames that it could not outline."""
    if result.confidence is None:
        return 1.0
    return 1 - result.confidence * float(np.mean([outline is not None for outline in result.outlines]))


def _outline_despite_doubts(image: Image, model: Model, frame: int) -> CavityOutline | None:
    """The annotator says that there is a ventricle, so take what the networks see there."""
    still = model.prepare(replace(image, pixels=image.pixels[frame : frame + 1]))
    return model.trace(model.infer(still), still, still.input_affine)[0]


def _with_chosen_pieces(outline: CavityOutline, prediction: Raster, clicks: Clicks) -> np.ndarray:
    """Clicks overrule the triangle filter on whole pieces of cavity. The pieces that remain are merged."""
    logits, window = enlarged(prediction.values[clicks.frame], prediction.window_on(prediction.input_affine))
    cavity = cavity_margin(logits) > 0
    _, pieces, statistics, _ = cv2.connectedComponentsWithStats(cavity.astype(np.uint8))
    by_triangle = set(np.unique(pieces[keypoint_triangle_filter(cavity, window.from_frame(outline.keypoints))]))
    if not by_triangle:
        return outline.contour

    def pieces_at(points: np.ndarray) -> set[int]:
        cells = np.rint(window.from_frame(points[:, :2].astype(float))).astype(int)
        return {pieces[y, x] for x, y in cells if 0 <= x < window.shape[1] and 0 <= y < window.shape[0]} - {0}

    main = max(by_triangle, key=lambda piece: statistics[piece, cv2.CC_STAT_AREA])
    wanted = pieces_at(clicks.inside) - {main}
    unwanted = (pieces_at(clicks.outside) & by_triangle) - {main}
    if not wanted and not unwanted:
        return outline.contour
    kept = (by_triangle - unwanted) | wanted
    merged = subpixel_contour(convex_hull_merge(np.isin(pieces, list(kept))) - np.float32(0.5))
    return outline.contour if merged is None else window.to_frame(merged)


ANNOTATION = Annotation(
    markups=markups,
    refine=refine,
    clicks_by_frame=True,
    uncertainty=uncertainty,
    curve=curve,
    choices={"view": ("2CH", "4CH")},
)
