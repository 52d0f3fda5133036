"""Reading any video as packed NV12 at 20 Hz, and writing the overlay."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from .._arrays import Array, Frame
from .._errors import Error

RATE = 20
_LONGEST_GAP_SECONDS = 60


def _plane(plane: Any) -> Array:
    return np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width]


def _nv12(picture: av.VideoFrame) -> Frame:
    # The planes are taken as they are, because FFmpeg would squeeze a full-range picture on the way to NV12.
    turns = round(picture.rotation / 90)
    if picture.format.name not in ("yuv420p", "yuvj420p"):
        picture = picture.reformat(format="yuv420p")
    y, u, v = (np.rot90(_plane(plane), turns) for plane in picture.planes)
    rows, columns = y.shape[0] // 2, y.shape[1] // 2
    pixels = np.empty((3 * rows, 2 * columns), np.uint8)
    pixels[: 2 * rows] = y[: 2 * rows, : 2 * columns]
    pixels[2 * rows :, 0::2] = u[:rows, :columns]
    pixels[2 * rows :, 1::2] = v[:rows, :columns]
    return Frame(pixels, 2 * columns, 2 * rows)


def _at_model_rate(pictures: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """For each tick of the model's clock, the nearest picture. A raw stream has no times, and is taken as 20 Hz."""
    start, ticks = 0.0, 0
    last = None
    for picture in pictures:
        if picture.pts is None:
            yield picture
            continue
        if last is None:
            start = picture.time
        elif not -1 < picture.time - last.time <= _LONGEST_GAP_SECONDS:
            raise Error(f"its time jumps from {last.time:g} s to {picture.time:g} s")
        else:
            while start + ticks / RATE < (last.time + picture.time) / 2:
                ticks += 1
                yield last
        last = picture
    while last is not None and start + ticks / RATE <= last.time + 0.25 / RATE:
        ticks += 1
        yield last


def _pictures(container: Any) -> Iterator[av.VideoFrame]:
    if not container.streams.video:
        raise Error("it has no video stream")
    stream = container.streams.video[0]
    # Left alone, a decoder paints over damage and says nothing.
    stream.codec_context.options = {"err_detect": "crccheck+bitstream+buffer+explode"}
    is_raw = container.format.name in ("hevc", "h264")
    size = None
    for picture in container.decode(stream):
        if picture.is_corrupt:
            raise Error("a picture is damaged")
        size = size or (picture.width, picture.height)
        if size != (picture.width, picture.height):
            raise Error(f"its size changes from {size[0]}x{size[1]} to {picture.width}x{picture.height}")
        if is_raw:
            picture.pts = None  # FFmpeg may have made one up, at 25 Hz
        yield picture


def read_frames(path: Path) -> Generator[Frame, None, None]:
    """At least one frame, or an Error that names the file."""
    count = 0
    try:
        # A playlist is a video too, and must not lead to the network.
        with av.open(f"file:{path}", options={"protocol_whitelist": "file"}) as container:
            for picture in _at_model_rate(_pictures(container)):
                yield _nv12(picture)
                count += 1
    except (av.FFmpegError, Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise Error(f"{path}: cannot decode it{f' after {count} frames' if count else ''}: {cause}") from None
    if count == 0:
        raise Error(f"{path}: it holds no picture")


def expected_frames(path: Path) -> int | None:
    """For a progress bar, if the container tells."""
    try:
        with av.open(f"file:{path}", options={"protocol_whitelist": "file"}) as container:
            return round(container.duration / av.time_base * RATE) if container.duration else None
    except av.FFmpegError:
        return None


def to_image(frame: Frame) -> Image.Image:
    return av.VideoFrame.from_ndarray(frame.data, "nv12").to_image()  # type: ignore[no-any-return]


@contextmanager
def write_video(path: Path, width: int, height: int) -> Iterator[Any]:
    """Gives a function that appends an image."""
    with av.open(f"file:{path}", "w", format="mp4") as container:
        if "libx264" in av.codecs_available:
            stream = container.add_stream("libx264", RATE, options={"preset": "veryfast"})
        else:
            stream = container.add_stream("mpeg4", RATE, bit_rate=4 * width * height)
        stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
        yield lambda image: container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
