// How an outline follows the mouse. Points are on the screen, where a circle is round whatever the pixels' shape.
// A gesture takes the mouse's way so far, and gives the outline's points.

const NEW_ELLIPSE_WIDTH = 0.8;
const PULL_SHARE = 0.1; // of a contour's length, on each side of where it is held
const LEAST_PULL_PX = 30;

const plus = ([x, y], [stepX, stepY], times = 1) => [x + times * stepX, y + times * stepY];
const middle = (one, other) => plus(one, plus(other, one, -1), 0.5);
const stepOf = (way) => plus(way.at(-1), way[0], -1);
export const distance = (one, other) => Math.hypot(...plus(one, other, -1));

/** The four handles of the ellipse on one axis, whose other axis has that length. */
function ellipseOn(start, end, width) {
  const [x, y] = plus(end, start, -1);
  const [centre, reach] = [middle(start, end), width / 2 / (Math.hypot(x, y) || 1)];
  return [start, end, plus(centre, [-y, x], -reach), plus(centre, [-y, x], reach)];
}

export function aroundEllipse([start, end, , side], count = 90) {
  const centre = middle(start, end);
  return Array.from({ length: count }, (_, index) => {
    const angle = (2 * Math.PI * index) / count;
    return plus(plus(centre, plus(end, centre, -1), Math.cos(angle)), plus(side, centre, -1), Math.sin(angle));
  });
}

export function isInEllipse([start, end, , side], point) {
  const [centre, radii] = [middle(start, end), [end, side]];
  const [x, y] = plus(point, centre, -1);
  const along = radii.map((tip) => plus(tip, centre, -1)).map(([u, v]) => (x * u + y * v) / (u * u + v * v));
  return Math.hypot(...along) < 1;
}

export const drawing = {
  ellipse: (way) => ellipseOn(way[0], way.at(-1), NEW_ELLIPSE_WIDTH * distance(way[0], way.at(-1))),
  ends: (way) => [way[0], way.at(-1)],
  contour: (way) => way,
};

export const moving = (points) => (way) => points.map((point) => plus(point, stepOf(way)));

/** By the kind of outline; each takes its points and the index of the one that is held. */
export const pulling = {
  // As on a scanner, the opposite caliper stays where it is.
  ellipse: (points, held) => (way) =>
    ellipseOn(points[held ^ 1], plus(points[held], stepOf(way)), distance(points[held ^ 2], points[held ^ 3])),
  ends: (points, held) => (way) => points.with(held, plus(points[held], stepOf(way))),
  // The rest of the contour stays exactly as it is.
  contour(points, held) {
    const along = [0];
    for (const [index, point] of points.entries())
      along.push(along[index] + distance(point, points.at(index + 1 - points.length)));
    const length = along.at(-1);
    const reach = Math.min(length / 3, Math.max(PULL_SHARE * length, LEAST_PULL_PX));
    const weights = points.map((_, index) => {
      const apart = Math.abs(along[index] - along[held]);
      return (1 + Math.cos(Math.PI * Math.min(1, Math.min(apart, length - apart) / reach))) / 2;
    });
    return (way) => points.map((point, index) => plus(point, stepOf(way), weights[index]));
  },
};
