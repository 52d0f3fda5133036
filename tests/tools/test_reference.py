"""The reference is what everything else is judged by, so it is checked against values worked out from the spec."""

import numpy as np
import pytest

import compare
import drive
import reference


@pytest.mark.parametrize(
    ("camera", "layout"), [((1928, 1208), (2048, 2490368, 4804608)), ((1344, 760), (1408, 1081344, 2428928))]
)
def test_buffer_layout_is_openpilots(camera, layout):
    assert reference.nv12_layout(*camera) == layout


def test_warp_rounds_ties_to_even_and_clamps():
    plane = np.uint8([[10, 11, 12, 13]])
    shift = np.float32([[1, 0, 0.5], [0, 1, 0], [0, 0, 1]])
    assert reference.warp_plane(plane, shift, 5, 1).tolist() == [[10, 12, 12, 13, 13]]
    assert reference.warp_plane(plane, shift, 5, 1, border=16).tolist() == [[10, 12, 12, 16, 16]]


def test_zero_matrix_gives_the_top_left_pixel_or_the_border():
    plane = np.uint8([[7, 8], [9, 10]])
    assert reference.warp_plane(plane, np.zeros((3, 3)), 2, 1).tolist() == [[7, 7]]
    assert reference.warp_plane(plane, np.zeros((3, 3)), 2, 1, border=16).tolist() == [[16, 16]]


def test_calibration_matrix_is_openpilots():
    want = [[2.940403, -0.009973731, 131.6928], [0.04913338, 2.922231, 398.9747], [3.31801e-5, 2.163595e-5, 0.9898262]]
    np.testing.assert_allclose(drive.warp_matrix((1928, 1208), False, np.array([0.01, 0.02, -0.03])), want, rtol=1e-5)


def test_error_is_relative_and_infinite_for_a_new_nan():
    assert compare.relative_error([3, 4.5], [3, 4]) == pytest.approx(0.1)
    assert compare.relative_error([np.nan, 4], [3, 4]) == np.inf
    assert compare.relative_error([np.nan, 4], [np.nan, 4]) == 0
