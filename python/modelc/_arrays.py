"""Turns what a caller passes into the dense buffers that the runtime takes, and copies only where it must."""

import math
import mmap
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidArgument
from ._gpu_arrays import GpuMemory, gpu_array, is_on_gpu

Array = NDArray[Any]
Size = tuple[int, int]  # width, height


@dataclass(frozen=True, slots=True)
class Port:
    """An input or output of an artifact."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    optional: bool = False


@dataclass(frozen=True, slots=True)
class Frame:
    """NV12 pixels in any buffer. With stride and uv_offset both 0, its length tells packed from openpilot's layout."""

    data: Any
    width: int
    height: int
    stride: int = 0
    uv_offset: int = 0


_MATRIX = Port(np.dtype(np.float32), (3, 3))


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    return [extent for extent in shape if extent != 1]


def _fits(shape: tuple[int, ...], port: Port) -> bool:
    return shape == (math.prod(port.shape),) or _long_axes(shape) == _long_axes(port.shape)


def _as_array(value: Any, port: Port) -> Array:
    if isinstance(value, (bytes, bytearray, mmap.mmap)) or (isinstance(value, memoryview) and value.format == "B"):
        return np.frombuffer(value, port.dtype)
    return np.asarray(value)


def _converted(array: Array, port: Port, name: str) -> Array:
    if array.dtype.kind not in "biuf":
        raise InvalidArgument(f"{name!r} holds {array.dtype}, which does not convert to {port.dtype}")
    if port.dtype.kind == "f":
        return array.astype(port.dtype, order="C")
    with np.errstate(invalid="ignore"):
        result = array.astype(port.dtype, order="C")
    if not np.array_equal(result, array):
        raise InvalidArgument(f"{name!r} has values that {port.dtype} cannot hold exactly")
    return result


def input_buffer(value: Any, port: Port, name: str) -> Array:
    array = value
    if type(value) is not np.ndarray:
        try:
            array = _as_array(value, port)
        except (ValueError, TypeError, BufferError) as error:
            raise InvalidArgument(f"{name!r} is no array of {port.dtype}: {error}") from None
    if array.shape != port.shape and not _fits(array.shape, port):
        raise InvalidArgument(f"{name!r} has the shape {array.shape}, but the artifact takes {port.shape}")
    if array.dtype != port.dtype or not array.flags.c_contiguous:
        return _converted(array, port, name)
    return array  # type: ignore[no-any-return]


def _gpu_buffer(value: Any, port: Port, cuda_stream: int, name: str) -> GpuMemory:
    memory, dtype, shape = gpu_array(value, cuda_stream, name)
    if dtype is None or dtype != port.dtype or not _fits(shape, port):
        found = "another type" if dtype is None else dtype
        raise InvalidArgument(
            f"{name} is {found} of shape {shape}, but on a GPU it must be {port.dtype} of shape {port.shape} already"
        )
    return memory


def input_memory(value: Any, port: Port, name: str, cuda_stream: int) -> Array | GpuMemory:
    if type(value) is not np.ndarray and is_on_gpu(value):
        return _gpu_buffer(value, port, cuda_stream, repr(name))
    return input_buffer(value, port, name)


def output_memory(array: Any, port: Port, name: str, cuda_stream: int) -> Array | GpuMemory:
    if type(array) is not np.ndarray and is_on_gpu(array):
        return _gpu_buffer(array, port, cuda_stream, name)
    if not (
        isinstance(array, np.ndarray)
        and array.dtype == port.dtype
        and (array.shape == port.shape or _fits(array.shape, port))
        and array.flags.c_contiguous
        and array.flags.writeable
    ):
        raise InvalidArgument(f"{name} must be a writable, contiguous {port.dtype} array of shape {port.shape}")
    return array


def contiguous_view(data: Any, name: str) -> memoryview:
    try:
        view = memoryview(data)
    except TypeError:
        raise InvalidArgument(f"{name} must be a buffer of bytes, not {type(data).__name__}") from None
    if not view.c_contiguous:
        raise InvalidArgument(f"{name} must be contiguous: copy it with numpy.ascontiguousarray")
    return view


def byte_view(data: Any, name: str) -> memoryview:
    view = contiguous_view(data, name)
    if view.itemsize != 1:
        raise InvalidArgument(f"{name} must be a contiguous buffer of bytes (uint8)")
    return view


def _pixels(data: Any, name: str, cuda_stream: int) -> memoryview | GpuMemory:
    if isinstance(data, GpuMemory):
        return data
    if type(data) is np.ndarray or not is_on_gpu(data):
        return byte_view(data, name)
    memory, dtype, _ = gpu_array(data, cuda_stream, name)
    if dtype != np.uint8:
        raise InvalidArgument(f"{name} must be a contiguous buffer of bytes (uint8)")
    return memory


def frame_fields(
    frame: Any, transform: Any, camera: Size, cuda_stream: int
) -> tuple[memoryview | GpuMemory, int, int, int, int, Array]:
    """`frame` has the attributes of a Frame, as a VisionBuf does, or is a bare buffer of the size `camera`."""
    matrix = input_buffer(transform, _MATRIX, "transform")
    if hasattr(frame, "uv_offset"):
        pixels = _pixels(frame.data, "a frame's data", cuda_stream)
        return pixels, frame.width, frame.height, frame.stride, frame.uv_offset, matrix
    return _pixels(frame, "a frame", cuda_stream), camera[0], camera[1], 0, 0, matrix
