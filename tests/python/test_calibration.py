import numpy as np
import pytest

import modelc
from modelc.openpilot import comma_camera, dm_warp_matrix, warp_matrix

NARROW_ROW, WIDE_ROW = (3.31801e-5, 2.163595e-5, 0.9898262), (6.636021e-5, 4.327191e-5, 0.9757932)

# openpilot's own results: (focal, cx, cy) when level, and the first two rows at rpy (0.01, 0.02, -0.03).
TABLE = {
    (1928, 1208, "road"): (
        (2.90989, 219.0681, 465.4892),
        (2.940403, -0.009973731, 131.6928),
        (0.04913338, 2.922231, 398.9747),
    ),
    (1928, 1208, "wide"): (
        (1.246154, 644.9846, 414.8338),
        (1.309495, 0.0285109, 606.8109),
        (0.0525404, 1.271979, 385.7315),
    ),
    (1344, 760, "road"): (
        (1.254396, 350.8747, 320.2908),
        (1.276058, 0.001248822, 310.6),
        (0.02514968, 1.262304, 290.4006),
    ),
    (1344, 760, "wide"): (
        (0.9346154, 432.7385, 238.1254),
        (0.9787366, 0.01917631, 405.3427),
        (0.03456101, 0.9508251, 218.0658),
    ),
}


def pinhole(focal, x, y):
    return np.float32([[focal, 0, x], [0, focal, y], [0, 0, 1]])


@pytest.mark.parametrize("width, height, which", TABLE)
def test_driving_matrices_are_openpilots(width, height, which):
    level, *rows = TABLE[width, height, which]
    camera, big = comma_camera((width, height), which), which == "wide"
    np.testing.assert_allclose(warp_matrix(camera, (0, 0, 0), big=big), pinhole(*level), rtol=1e-6, atol=1e-12)
    turned = warp_matrix(camera, (0.01, 0.02, -0.03), big=big)
    np.testing.assert_allclose(turned, [*rows, WIDE_ROW if big else NARROW_ROW], rtol=1e-6)
    assert turned.dtype == np.float32


@pytest.mark.parametrize("size, want", [((1928, 1208), (1, 244, 248)), ((1344, 760), (0.75, 132, 113))])
def test_driver_matrices_are_exact(size, want):
    np.testing.assert_array_equal(dm_warp_matrix(comma_camera(size, "driver")), pinhole(*want), strict=True)


def test_a_smaller_model_sees_the_same_view():
    camera, rpy = comma_camera((1928, 1208)), (0.01, 0.02, -0.03)
    small = warp_matrix(camera, rpy, model_size=(128, 64))
    np.testing.assert_allclose(small @ [128, 64, 1], warp_matrix(camera, rpy) @ [512, 256, 1], rtol=1e-6)
    np.testing.assert_allclose(
        dm_warp_matrix(camera, model_size=(144, 96)) @ [144, 96, 1], dm_warp_matrix(camera) @ [1440, 960, 1], rtol=1e-6
    )


def test_an_unknown_camera_is_refused():
    with pytest.raises(modelc.InvalidArgument, match="640x480"):
        comma_camera((640, 480))
