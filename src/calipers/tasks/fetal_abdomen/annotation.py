"""The fetal abdomen for annotators: clicks constrain the ellipse, and a drawn mask is measured by its own."""

from functools import partial

from calipers.core.annotation import Annotation, Markup, on_frame
from calipers.ellipses.clicks import ELLIPSE, refine, uncertainty
from calipers.images import Image
from calipers.tasks.fetal_abdomen.pipeline import find_abdomen
from calipers.tasks.fetal_abdomen.result import AbdomenResult


def markups(image: Image, result: AbdomenResult) -> list[Markup]:
    assert result.ellipse is not None
    return [Markup(result.headline(), on_frame(result.ellipse.points(24), result.frame))]


ANNOTATION = Annotation(
    markups=markups,
    refine=partial(refine, find=find_abdomen),
    clicks_by_frame=True,
    uncertainty=uncertainty,
    shapes={"abdomen": ELLIPSE},
)
