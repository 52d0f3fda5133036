"""Draws a step's decoded outputs over the road camera's picture."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw

from .._arrays import Array
from ..openpilot import X_IDXS

CAMERA_HEIGHT = 1.22  # metres. The plan is the camera's own path; lines and edges lie on the road.
PATH_HALF_WIDTH = 0.9
NEAREST, FURTHEST = 1.0, 100.0

PATH, LANE_LINE, ROAD_EDGE, LEAD = (0, 220, 90), (255, 255, 255), (255, 40, 40), (255, 200, 0)

_FAR_OUTSIDE = 1e5  # pixels; Pillow draws in 32-bit integers


def _within_range(points: Array) -> Array:
    """The line from where it first passes NEAREST until it passes FURTHEST or turns back."""
    beyond = np.flatnonzero(points[:, 0] > NEAREST)
    if beyond.size == 0:
        return points[:0]
    line = points[max(0, beyond[0] - 1) :]
    line = line[: 1 + np.argmin(np.append(np.diff(line[:, 0]) > 0, False))]
    distances = np.unique(np.clip(line[:, 0], NEAREST, FURTHEST))
    return np.column_stack([np.interp(distances, line[:, 0], column) for column in line.T])


class _Canvas:
    def __init__(self, image: Image.Image, projection: Array) -> None:
        self._draw, self._projection = ImageDraw.Draw(image, "RGBA"), projection

    def polygon(self, points: Array, colour: tuple[int, int, int], opacity: float) -> None:
        pixels = points @ self._projection.T
        pixels = pixels[pixels[:, 2] > 0]
        if len(pixels) >= 3:
            corners = np.clip(pixels[:, :2] / pixels[:, 2:], -_FAR_OUTSIDE, _FAR_OUTSIDE).round()
            self._draw.polygon(corners.ravel().tolist(), (*colour, round(255 * opacity)))

    def ribbon(self, line: Array, half_width: float, colour: tuple[int, int, int], opacity: float) -> None:
        middle, side = _within_range(line), np.array([0, half_width, 0])
        self.polygon(np.concatenate([middle - side, (middle + side)[::-1]]), colour, opacity)


def draw_outputs(image: Image.Image, outputs: Mapping[str, Array], projection: Array) -> None:
    """`projection` maps a point of the calibrated frame to a homogeneous pixel. Missing heads are left out."""
    canvas = _Canvas(image, projection)
    path = np.array([[0, 0, CAMERA_HEIGHT]])
    if "plan" in outputs:
        path = outputs["plan"][0, :, :3] + path
        canvas.ribbon(path, PATH_HALF_WIDTH, PATH, 0.45)
    if "lane_lines" in outputs:
        probabilities = outputs["lane_lines_prob"][0, 1::2] if "lane_lines_prob" in outputs else np.ones(4)
        for line, probability in zip(outputs["lane_lines"][0], probabilities):
            canvas.ribbon(np.column_stack([X_IDXS, line]), 0.06, LANE_LINE, probability)
    if "road_edges" in outputs:
        for edge in outputs["road_edges"][0]:
            canvas.ribbon(np.column_stack([X_IDXS, edge]), 0.06, ROAD_EDGE, 0.8)
    if "lead" in outputs and "lead_prob" in outputs and outputs["lead_prob"][0, 0] > 0.5:
        x, y = outputs["lead"][0, 0, 0, :2]
        if x > NEAREST:
            tip = np.array([x, y, np.interp(x, np.maximum.accumulate(path[:, 0]), path[:, 2])])
            canvas.polygon(tip + np.array([[0, 0, 0], [0, 0.6, 0.45], [0, -0.6, 0.45]]), LEAD, 0.95)
