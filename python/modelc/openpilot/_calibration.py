"""Matrices that map a model's pixels to a camera's. The device's axes are x forward, y right and z down."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, Size
from .._errors import InvalidArgument

# By frame size: the narrow lens, and the wide one that the driver camera has too.
_FOCAL_LENGTHS = {(1928, 1208): (2648.0, 567.0), (1344, 760): (1141.5, 425.25)}

_VIEW_FROM_DEVICE = np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]])


class Camera(NamedTuple):
    """A pinhole camera whose axis meets the middle of the frame. All three are in pixels."""

    width: int
    height: int
    focal: float


def comma_camera(size: Size, which: Literal["road", "wide", "driver"] = "road") -> Camera:
    """A camera of the comma 3 or 3X (1928x1208), or of the comma four (1344x760)."""
    width, height = size
    if which not in ("road", "wide", "driver"):
        raise InvalidArgument(f"a camera is 'road', 'wide' or 'driver', not {which!r}")
    if (width, height) not in _FOCAL_LENGTHS:
        raise InvalidArgument(f"no comma camera is known to have {width}x{height} pixels; give its focal length")
    return Camera(width, height, _FOCAL_LENGTHS[width, height][which != "road"])


def _pinhole(focal: float, x: float, y: float, scale: float = 1) -> Array:
    return np.array([[scale * focal, 0, scale * x], [0, scale * focal, scale * y], [0, 0, 1]])


def projection(camera: Camera, rpy: ArrayLike) -> Array:
    """From a point of the calibrated frame, where the model's outputs lie, to a homogeneous pixel."""
    angles = np.asarray(rpy, np.float64).ravel()
    if angles.size != 3:
        raise InvalidArgument(f"rpy must be roll, pitch and yaw, but has {angles.size} values")
    (cos_r, cos_p, cos_y), (sin_r, sin_p, sin_y) = np.cos(angles), np.sin(angles)
    roll = np.array([[1, 0, 0], [0, cos_r, -sin_r], [0, sin_r, cos_r]])
    pitch = np.array([[cos_p, 0, sin_p], [0, 1, 0], [-sin_p, 0, cos_p]])
    yaw = np.array([[cos_y, -sin_y, 0], [sin_y, cos_y, 0], [0, 0, 1]])
    result: Array = _pinhole(camera.focal, camera.width / 2, camera.height / 2) @ _VIEW_FROM_DEVICE @ yaw @ pitch @ roll
    return result


def warp_matrix(camera: Camera, rpy: ArrayLike, *, big: bool = False, model_size: Size = (512, 256)) -> Array:
    """The transform of a driving model's road image, or with `big` of its wide one. `rpy` is in radians.

    A model of another width is taken to see the same field of view.
    """
    focal, horizon = (455, 151.8) if big else (910, 47.6)
    model = _pinhole(focal, 256, horizon, model_size[0] / 512)
    return np.asarray(projection(camera, rpy) @ _VIEW_FROM_DEVICE.T @ np.linalg.inv(model), np.float32)


def dm_warp_matrix(camera: Camera, *, model_size: Size = (1440, 960)) -> Array:
    """The transform of the driver camera. Calibration reaches that model as the input `calib` instead."""
    scale = model_size[0] / 1440
    # Written out, since the comma four's matrix puts pixels on exact ties that an inverse's rounding would break.
    zoom = camera.focal / 567
    matrix = _pinhole(zoom / scale, camera.width / 2 - zoom * 720, camera.height / 2 - zoom * 356)
    return matrix.astype(np.float32)
