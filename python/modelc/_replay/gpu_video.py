"""Decoding on an NVIDIA GPU, into frames that the warp reads where they are."""

import ctypes
import functools
import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

import av
from av.codec.hwaccel import HWAccel

from .._arrays import Frame
from .._errors import Error
from .._gpu_arrays import GpuMemory

# On an H100 one process kept the decoding engines about 40% busy with 32 threads, and four kept them 90% busy.
PROCESSES_FOR_A_GPU = 4
_PICTURES_AHEAD = 2

_idle_decoders: list[tuple[bytes, Any]] = []  # each with the parameter sets of its last video, oldest first
_idle_lock = threading.Lock()


@functools.cache
def _driver() -> tuple[ctypes.CDLL, ctypes.c_void_p]:
    context = ctypes.c_void_p()
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise Error(f"--gpu-decode needs an NVIDIA driver: {error}") from None
    _check(driver.cuInit(0) or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
    return driver, context


def _check(status: int) -> None:
    if status:
        raise Error(f"the GPU's driver failed with error {status}")


def _enter_context() -> ctypes.CDLL:
    """The first GPU's primary context, which a model on that GPU uses too."""
    driver, context = _driver()
    _check(driver.cuCtxSetCurrent(context))
    return driver


def finish_frames() -> None:
    """Call it before a model reads any. FFmpeg leaves their last copy on a CUDA stream that no model waits for."""
    _check(_enter_context().cuStreamSynchronize(None))


def suits(stream: Any) -> bool:
    """Whether its pictures come out as the warp takes them: square pixels of 8 bits, and even sides."""
    codec = stream.codec_context
    is_nv12 = codec.pix_fmt in ("yuv420p", "yuvj420p") and codec.width % 2 == codec.height % 2 == 0
    return (
        is_nv12 and codec.name in ("hevc", "h264") and bool(codec.extradata) and (stream.sample_aspect_ratio or 1) == 1
    )


def _new_decoder(codec: str, options: dict[str, str]) -> Any:
    if not hasattr(HWAccel, "is_hw_owned"):
        raise Error(f"--gpu-decode needs a PyAV that leaves pictures on the GPU, as 18 does; this is {av.__version__}")
    _enter_context()
    # FFmpeg refuses the primary context by that name once someone else has started it.
    context: dict[str, object] = {"primary_ctx": "0", "current_ctx": "1"}
    accelerator = HWAccel("cuda", allow_software_fallback=False, options=context, is_hw_owned=True)
    decoder = av.CodecContext.create(codec, "r", accelerator)
    decoder.thread_count, decoder.options = 1, dict(options)  # a second thread was slower
    return decoder


@contextmanager
def decoder_for(stream: Any, options: dict[str, str]) -> Iterator[Any]:
    """Starting a decoder holds all the others up, so one that ended without an error serves the next such video."""
    parameter_sets = stream.codec_context.extradata
    with _idle_lock:
        # Without a match the oldest goes, so that there are never more than were in use at once.
        index = next((i for i, (last, _) in enumerate(_idle_decoders) if last == parameter_sets), 0)
        last, decoder = _idle_decoders.pop(index) if _idle_decoders else (None, None)
    if decoder is None or last != parameter_sets:
        decoder = _new_decoder(stream.codec_context.name, options)
    yield decoder
    decoder.flush_buffers()
    with _idle_lock:
        _idle_decoders.append((parameter_sets, decoder))


def read_ahead(frames: Generator[Frame, None, None]) -> Generator[Frame, None, None]:
    """The same frames and errors, from a thread that keeps the decoding engines busy while a model steps."""
    with closing(frames), ThreadPoolExecutor(1, "modelc-decoder") as thread:
        coming = deque(thread.submit(next, frames, None) for _ in range(_PICTURES_AHEAD))
        while frame := coming.popleft().result():
            coming.append(thread.submit(next, frames, None))
            yield frame


def frame_of(picture: av.VideoFrame) -> Frame:
    if picture.side_data.get("DISPLAYMATRIX") is not None:
        raise Error("it is to be shown turned or mirrored, which --gpu-decode cannot do")
    luma, chroma = picture.planes
    uv_offset = chroma.buffer_ptr - luma.buffer_ptr
    used = uv_offset + luma.line_size * (picture.height // 2 - 1) + picture.width
    return Frame(GpuMemory(luma.buffer_ptr, used, picture), picture.width, picture.height, luma.line_size, uv_offset)
