"""The warp, byte for byte."""

import ctypes
import functools
import mmap

import numpy as np
import pytest

import c_api
import drive
import reference
from checks import assert_refused, assert_same_bits, thorough
from echo_model import Echo, Expected, each_step, random_inputs
from model_sets import COMMA_CAMERAS
from modelc_cli import size_text

DRIVING = Echo("supercombo", 1, (1, 3), desires=1, frames=1, size=(512, 256))
RAGGED = Echo("supercombo", 1, (1, 3), desires=1, frames=1, size=(38, 10))
CABIN_SIZE = (1440, 960)
SMALL_CAMERA = (70, 46)


def awkward_matrices(camera, size):
    rng, largest = np.random.default_rng(0), np.finfo(np.float32).max
    fit = np.diag([camera[0] / size[0], camera[1] / size[1], 1])
    matrices = [np.full((3, 3), value) for value in (0, -0.0, np.nan, np.inf, -np.inf, 1e30, largest, -largest, 1e-42)]
    matrices += [
        fit,
        -fit,  # the same positions, from a negative w
        fit * 1e-41,  # subnormal numbers, which must not be flushed to zero
        fit * 1e35,  # products that overflow in part of the image
        np.diag([2.0**31, 2.0**32, 1]),  # past the integers' range
        np.diag([-(2.0**31), -(2.0**32), 1]),
        [[0.5, 0, -1.5], [0, 0.5, -1.5], [0, 0, 1]],  # ties, at the top and left edges
        [[0.5, 0, camera[0] - 3.5], [0, 0.5, camera[1] - 3.5], [0, 0, 1]],  # and at the bottom and right
        [[1.5, 0, 0], [0, 1.5, 0], [0, 0, 3]],  # ties that a multiplication by 1/w would miss
        [[3.5, 0, 0], [0, 20.5, 0], [0, 0, 41]],
        [[0.1, 0.3, 0.1], [0.7, 0.1, 0.3], [0, 0, 0.2]],  # near ties that a fused multiply-add would move
        [[1, 0, -4], [0, 1, -2], [1, 0, -4]],  # w passes through zero, with 0/0 on the way
        [[0, 1, 0], [1, 0, 0], [0, 0, 1]],
        [[-1, 0, camera[0]], [0, -1, camera[1]], [0, 0, 1]],
    ]
    for index in range(9):
        for value in (np.nan, np.inf, -1e30):
            matrices.append(fit.copy())
            matrices[-1].flat[index] = value
    matrices += [fit + rng.normal(0, [[0.3, 0.3, 20], [0.3, 0.3, 20], [1e-3, 1e-3, 0.1]]) for _ in range(6)]
    return np.array(matrices, np.float32)


def noise(camera, seed=0):
    """A frame in openpilot's layout, at its full size."""
    return np.random.default_rng(seed).integers(0, 256, reference.nv12_layout(*camera)[2], np.uint8)


def relaid(frame, camera, stride, uv_offset):
    """The same picture with other padding, and not a byte after its last pixel."""
    (width, height), (y, u, v) = camera, reference.planes(frame, *camera)
    result = np.full(uv_offset + stride * (height // 2), 255, np.uint8)
    result[: stride * height].reshape(-1, stride)[:, :width] = y
    chroma = result[uv_offset:].reshape(-1, stride)
    chroma[:, 0:width:2], chroma[:, 1:width:2] = u, v
    return result[: result.size - stride + width]


def packed(frame, camera):
    return relaid(frame, camera, camera[0], camera[0] * camera[1])


def fenced(frame, at_end):
    """A copy that touches an unreadable page at its start or its end."""
    page = mmap.PAGESIZE
    size = -(-frame.size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for offset in (0, page + size):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), ctypes.c_size_t(page), 0) == 0
    copy = memory[page + (size - frame.size if at_end else 0) :][: frame.size]
    copy[:] = frame
    return copy


@pytest.fixture(scope="module")
def luma_warp(modelc, tmp_path_factory):
    @functools.cache
    def build(size):
        artifact = tmp_path_factory.mktemp("warp") / "warp.mdlc"
        modelc.check(
            "compile-warp", "--camera-resolution", "1344x760", "--warp-to", size_text(size), "--output", artifact
        )
        return artifact

    return build


def assert_driving_warps(model, layout, frames, plain_frames, matrices):
    for road, wide in zip(matrices, matrices[::-1]):
        model.warp({"frame": frames[0], "big_frame": frames[1], "tfm": road, "big_tfm": wide})
        for got, frame, matrix in zip(model.warped, plain_frames, (road, wide), strict=True):
            with np.errstate(all="ignore"):
                want = reference.warp_frame(frame, matrix, model.camera, *layout.size)
            np.testing.assert_array_equal(got, want, f"matrix\n{matrix}", strict=True)


def assert_luma_warps(model, size, frame, plain_frame, matrices):
    for matrix in matrices:
        want = reference.warp_luma(plain_frame, matrix, model.camera, size)
        np.testing.assert_array_equal(model.step({"frame": frame, "tfm": matrix})["warped"], want, f"matrix\n{matrix}")


@pytest.mark.parametrize("camera", [COMMA_CAMERAS[0], thorough(COMMA_CAMERAS[1])], ids=size_text)
def test_driving_warp(library, echo, compiled, camera):
    rpy = np.random.default_rng(0).normal(0, 0.03, (6, 3)) * [[0], [1], [1], [1], [1], [9]]
    calibrated = np.float32([drive.warp_matrix(camera, wide, angles) for wide in (False, True) for angles in rpy])
    frames = noise(camera, 1), noise(camera, 2)
    with c_api.Model(library, compiled(echo(DRIVING)), camera) as model:
        assert_driving_warps(model, DRIVING, frames, frames, [*calibrated, *awkward_matrices(camera, DRIVING.size)])


@pytest.mark.parametrize("camera", [thorough(COMMA_CAMERAS[0]), COMMA_CAMERAS[1]], ids=size_text)
def test_driver_monitoring_warp(library, luma_warp, camera):
    frame, matrices = noise(camera), [drive.cabin(1, camera)["tfm"][0], *awkward_matrices(camera, CABIN_SIZE)[::3]]
    with c_api.Model(library, luma_warp(CABIN_SIZE), camera) as model:
        assert_luma_warps(model, CABIN_SIZE, frame, frame, matrices)


def test_exact_ties_of_the_small_driver_camera(modelc, luma_warp):
    """Worked out in integers, without the reference: x becomes 132 + 3x/4 and y becomes 113 + 3y/4."""

    def nearest_even(quarters):
        return (quarters + 1 + (quarters >> 2 & 1)) >> 2

    frame, matrix = noise((1344, 760)), np.float32([[0.75, 0, 132], [0, 0.75, 113], [0, 0, 1]])
    columns, rows = nearest_even(4 * 132 + 3 * np.arange(1440)), nearest_even(4 * 113 + 3 * np.arange(960))
    assert (list(columns[:7]), rows[861], rows[862]) == ([132, 133, 134, 134, 135, 136, 136], 759, 760)
    want = np.full((960, 1440), 16, np.uint8)
    want[:862] = frame[rows[:862, None] * 1408 + columns]
    got = modelc.run(luma_warp(CABIN_SIZE), {"frame": frame[None], "tfm": matrix[None]})
    assert_same_bits(got, {"warped": want.reshape(1, 1, -1)})


@pytest.mark.parametrize("at_end", [False, True], ids=["start", "end"])
@pytest.mark.parametrize("layout", [(70, 70 * 46), (75, 75 * 46 + 3)], ids=["packed", "odd stride"])
@pytest.mark.parametrize("size", [None, (37, 9), (64, 32)], ids=["driving", "37x9", "64x32"])
def test_ragged_sizes_read_nothing_outside_the_frame(library, echo, compiled, luma_warp, size, layout, at_end):
    plain = noise(SMALL_CAMERA, 1), noise(SMALL_CAMERA, 2)
    frames = [fenced(relaid(frame, SMALL_CAMERA, *layout), at_end) for frame in plain]
    matrices = awkward_matrices(SMALL_CAMERA, size or RAGGED.size)
    with c_api.Model(
        library, luma_warp(size) if size else compiled(echo(RAGGED)), SMALL_CAMERA, layout=layout
    ) as model:
        if size:
            assert_luma_warps(model, size, frames[0], plain[0], matrices)
        else:
            assert_driving_warps(model, RAGGED, frames, plain, matrices)


def test_smallest_frame(library, echo, compiled):
    frames = [fenced(np.uint8([1, 2, 3, 4, 5, 6]) * scale, at_end=scale == 1) for scale in (1, 10)]
    with c_api.Model(library, compiled(echo(RAGGED)), (2, 2)) as model:
        assert_driving_warps(model, RAGGED, frames, frames, awkward_matrices((2, 2), RAGGED.size))


@pytest.mark.parametrize(("camera", "copy_size"), [((1928, 1208), 3735552), ((1344, 760), 1622016)], ids=str)
def test_packed_and_padded_frames_give_equal_results(modelc, echo, compiled, camera, copy_size):
    inputs = drive.drive(2, camera)
    want = reference.run(Expected(DRIVING, camera=camera).step, inputs)
    for shorten in (lambda frame: frame, lambda frame: frame[:copy_size], lambda frame: packed(frame, camera)):
        frames = {name: np.stack([shorten(frame) for frame in inputs[name]]) for name in ("frame", "big_frame")}
        assert_same_bits(modelc.run(compiled(echo(DRIVING)), inputs | frames, camera), want)


def test_run_refuses_a_short_frame_with_both_sizes(modelc, luma_warp, tmp_path):
    np.savez(tmp_path / "in.npz", frame=np.zeros((1, 1532159), np.uint8), tfm=np.zeros((1, 3, 3), np.float32))
    result = modelc.call("run", luma_warp((37, 9)), "--inputs", "in.npz", "--outputs", "out.npz", cwd=tmp_path)
    assert_refused(result, "frame", 1532159, 1344 * 760 * 3 // 2)
    assert not (tmp_path / "out.npz").exists()


@pytest.mark.parametrize("name", ["frame", "big_frame"])
def test_library_refuses_a_short_frame_with_both_sizes(library, echo, compiled, name):
    (values,) = each_step(random_inputs(1))
    with c_api.Model(library, compiled(echo(RAGGED)), (64, 48), layout=(64, 64 * 48)) as model:
        with pytest.raises(c_api.ApiError, match=f"{name}.*4607.*4608") as refusal:
            model.warp(values | {name: values[name][:-1]})
        assert refusal.value.status == c_api.INVALID_ARGUMENT
        assert not model.warped.any()


@pytest.mark.parametrize(
    ("camera", "layout", "cause"),
    [
        ((63, 48), (64, 3072), "odd"),
        ((64, 47), (64, 3072), "odd"),
        ((0, 0), (64, 3072), "0x0"),
        ((-64, 48), (64, 3072), "-64x48"),
        ((64, 48), (62, 3072), "stride"),
        ((64, 48), (-64, 3072), "stride"),
        ((64, 48), (64, -1), "offset"),
        ((64, 48), (64, 2**31 - 1), "bytes"),
    ],
)
def test_impossible_layouts_are_refused(library, echo, compiled, camera, layout, cause):
    with c_api.Model(library, compiled(echo(RAGGED)), camera, layout=layout) as model:  # noqa: SIM117
        with pytest.raises(c_api.ApiError, match=cause):
            model.warp(each_step(random_inputs(1))[0])
