"""Where a known road lands in the picture, by the pinhole's formula."""

import numpy as np
import pytest
from PIL import Image

from modelc._replay.drawing import draw_outputs
from modelc.openpilot import Camera, decode
from modelc.openpilot._calibration import projection
from scripted import road

CAMERA = Camera(1000, 600, 1000)


def picture(heads, rpy=(0, 0, 0)):
    outputs = {}
    for name, raw in heads.items():
        outputs |= decode(np.float32(raw), {name: slice(None)})
    image = Image.new("RGB", CAMERA[:2])
    draw_outputs(image, outputs, projection(CAMERA, rpy))
    return np.asarray(image).astype(int)


def on_road(pixels, x, y, z=1.22):
    return pixels[round(300 + 1000 * z / x), round(500 + 1000 * y / x)].tolist()


def path_edges(pixels, row):
    columns = np.flatnonzero(pixels[row, :, 1] > pixels[row, :, 0] + 50)
    return columns[0], columns[-1]


def test_each_part_lies_where_the_road_has_it():
    pixels = picture(road(shift=0.25))
    assert path_edges(pixels, 300 + 122) == pytest.approx((500 - 65, 500 + 115), abs=1)  # at 10 m
    assert on_road(pixels, 10, -1.8) == on_road(pixels, 10, 1.8) == [255, 255, 255]
    assert on_road(pixels, 10, -4) == on_road(pixels, 10, 4) == [204, 32, 32]
    assert on_road(pixels, 15, 5.4) == on_road(pixels, 10, 1.5) == [0, 0, 0]  # an unlikely line, and bare road
    red, green, blue = on_road(pixels, 20, 0.5, 1.5)
    assert red > 230 and green > 180 and blue < 10
    assert not pixels[:310].any()


def test_calibration_moves_the_picture():
    turned = picture(road(), (0, 0.02, 0.03))  # the road is 20 pixels up and 30 to the right
    assert path_edges(turned, 300 + 122 - 20) == pytest.approx((500 - 90 + 30, 500 + 90 + 30), abs=2)


def test_an_unlikely_lead_is_not_drawn():
    assert on_road(picture(road() | {"lead_prob": [-5, 5, 5]}), 20, 0.5, 1.5)[0] == 0


def test_a_standing_car_has_no_path_and_wild_outputs_do_no_harm():
    assert not picture({"plan": np.zeros(990)}).any()
    rng = np.random.default_rng(0)
    wild = {name: rng.normal(0, 1e30, np.shape(raw)) for name, raw in road().items()}
    assert picture(wild, (3, 2, 1)).shape == (600, 1000, 3)
