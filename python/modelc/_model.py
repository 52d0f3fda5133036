from __future__ import annotations

import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arrays import Array, Port, Size, contiguous_view, frame_fields, input_buffer, input_memory, output_memory
from ._description import Metadata, parse_description
from ._errors import InvalidArgument, NonFiniteOutput

StrPath = str | os.PathLike[str]

Hint = Literal["low", "normal", "high"]  # in the order of modelc_hint


def _ports(described: dict[str, Any]) -> dict[str, Port]:
    return {
        name: Port(np.dtype(port["dtype"]), tuple(port["shape"]), port.get("optional", False))
        for name, port in described.items()
    }


def _refuse_unknown(given: Mapping[str, object], ports: Mapping[str, Port], kind: str) -> None:
    for name in given:
        if name not in ports:
            raise InvalidArgument(f"the artifact has no {kind} {name!r}; it has {', '.join(ports) or 'none'}")


def _expect_list(frames: object) -> None:
    if not isinstance(frames, (list, tuple, np.ndarray)):
        raise InvalidArgument(f"frames must be a list or a tuple, not {type(frames).__name__}")


class Model:
    """An artifact and its history, from load(). Calls release the GIL, and those from several threads take turns.

    With `streams`, frames, transforms and every array have a first axis of them. A call leaves a stream as it is if its
    entry in `active` is false, or its frames are None.
    """

    def __init__(self, handle: _core.Handle, camera: Size | None) -> None:
        self._handle = handle
        self._registered: list[memoryview] = []
        description = parse_description(handle.describe())
        self.model_type: str = description["model_type"]
        self.target: str = description["target"]
        self.frame_skip: int = description["frame_skip"]
        self.image_history_pipeline: str = description["image_history_pipeline"]
        self.policy_order: list[str] = description["policy_order"]
        self.behavior_version: str | None = description["behavior_version"]
        self.metadata: dict[str, Metadata] = description["metadata"]
        self.streams: int | None = description.get("streams")
        self.frame_count: int = len(description["frames"])  # of each stream
        self.inputs: Mapping[str, Port] = _ports(description["inputs"])
        self.outputs: Mapping[str, Port] = _ports(description["outputs"])
        self._warped = Port(np.dtype(np.uint8), tuple(handle.warped_shape()))
        self._warp_queue, self._policy_queue = handle.cuda_stream(True), handle.cuda_stream(False)
        width, height = camera or next(iter(description["camera_resolutions"]), (0, 0))
        self._camera = (width, height)

    def step(
        self,
        frames: Sequence[Any],
        transforms: Sequence[Any] | Array,
        inputs: Mapping[str, Any],
        *,
        out: Mapping[str, Any] | None = None,
        active: ArrayLike | None = None,
    ) -> dict[str, Array]:
        """A warp and then a policy, with all arguments checked before either."""
        outputs, memories = self._outputs(out)
        fields, flags = self._frames(frames, transforms, active)
        try:
            self._handle.step(fields, self._input_buffers(inputs), memories, flags)
        except NonFiniteOutput as error:
            error.outputs = outputs
            raise
        return outputs

    def warp(
        self, frames: Sequence[Any], transforms: Sequence[Any] | Array, *, active: ArrayLike | None = None
    ) -> None:
        """Warps each frame, road first, by its 3x3 matrix. A frame is a Frame, a VisionBuf or a bare buffer."""
        self._handle.warp(*self._frames(frames, transforms, active))

    def policy(
        self, inputs: Mapping[str, Any], *, out: Mapping[str, Any] | None = None, active: ArrayLike | None = None
    ) -> dict[str, Array]:
        """Runs the networks on the latest warp. Outputs are new arrays, except those that `out` supplies."""
        outputs, memories = self._outputs(out)
        try:
            self._handle.policy(self._input_buffers(inputs), memories, self._flags(active))
        except NonFiniteOutput as error:
            error.outputs = outputs
            raise
        return outputs

    def read_warped(self, *, out: Any = None) -> Array:
        """A copy of the latest warped images, in `out` if that is given."""
        images: Array = np.empty(self._warped.shape, np.uint8) if out is None else out
        self._handle.read_warped(output_memory(images, self._warped, "out", self._warp_queue))
        return images

    def supply_warped(self, images: Any, *, active: ArrayLike | None = None) -> None:
        """Takes the place of a warp()."""
        memory = input_memory(images, self._warped, "images", self._warp_queue) if self.frame_count else b""
        self._handle.supply_warped(memory, self._flags(active))

    def register_memory(self, memory: Any, *, fd: int | None = None) -> None:
        """Says that frames or large arrays will lie in this buffer, so that a GPU can use them in place.

        If the buffer maps the start of an ION allocation, `fd` is its descriptor, which an Adreno needs for that.
        """
        view = contiguous_view(memory, "the memory")
        if fd is None:
            self._handle.register_memory(view)
        else:
            self._handle.register_shared_memory(view, fd)
        self._registered.append(view)

    def unregister_memory(self, memory: Any) -> None:
        view = contiguous_view(memory, "the memory")
        self._handle.unregister_memory(view)
        self._registered = [kept for kept in self._registered if _address(kept) != _address(view)]

    def reset(self, stream: int | None = None) -> None:
        """Returns all history, state and warped images to zero, or those of one stream."""
        if stream is None:
            self._handle.reset()
        elif 0 <= operator.index(stream) < (self.streams or 0):
            self._handle.reset_stream(operator.index(stream))
        else:
            raise InvalidArgument(f"there is no stream {stream}: the artifact has {self.streams or 'none'}")

    def verify(self) -> None:
        """Repeats the artifact's self-test on this machine, and leaves the model reset."""
        self._handle.verify()

    def close(self) -> None:
        """Frees the model's memory, threads and device now. Garbage collection does the same."""
        self._handle.close()
        self._registered.clear()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _flags(self, active: ArrayLike | None) -> bytes:
        """One for each stream, and so none without streams."""
        if active is None:
            return b"\1" * (self.streams or 0)
        if self.streams is None:
            raise InvalidArgument("the artifact has no streams; compile it with --streams")
        return input_buffer(active, Port(np.dtype(bool), (self.streams,)), "active").tobytes()

    def _frames(self, frames: Any, transforms: Any, active: ArrayLike | None) -> tuple[list[Any], bytes]:
        flags = self._flags(active)
        if self.streams is None:
            return self._frames_of_stream(frames, transforms), flags
        _expect_list(frames)
        if not len(frames) == len(transforms) == self.streams:
            raise InvalidArgument(
                f"the artifact takes frames and transforms for each of {self.streams} streams, "
                f"not {len(frames)} and {len(transforms)}"
            )
        flags = bytes(flag and own is not None for flag, own in zip(flags, frames))
        fields: list[Any] = []
        for stream, flag in enumerate(flags):
            try:
                own = self._frames_of_stream(frames[stream], transforms[stream]) if flag else [None] * self.frame_count
            except InvalidArgument as error:
                raise InvalidArgument(f"stream {stream}: {error}") from None
            fields += own
        return fields, flags

    def _frames_of_stream(self, frames: Any, transforms: Any) -> list[Any]:
        _expect_list(frames)
        if not len(frames) == len(transforms) == self.frame_count:
            raise InvalidArgument(
                f"the artifact takes {self.frame_count} frames and as many transforms, "
                f"not {len(frames)} and {len(transforms)}"
            )
        return [
            frame_fields(frame, matrix, self._camera, self._warp_queue) for frame, matrix in zip(frames, transforms)
        ]

    def _input_buffers(self, given: Mapping[str, Any]) -> list[Any]:
        _refuse_unknown(given, self.inputs, "input")
        buffers = []
        for name, port in self.inputs.items():
            value = given.get(name)
            if value is None and not port.optional:
                raise InvalidArgument(f"the input {name!r} of shape {port.shape} is missing")
            buffers.append(None if value is None else input_memory(value, port, name, self._policy_queue))
        return buffers

    def _outputs(self, given: Mapping[str, Any] | None) -> tuple[dict[str, Array], list[Any]]:
        """What the caller gets, and the same as the runtime takes it."""
        if given is None:
            arrays = {name: np.empty(port.shape, port.dtype) for name, port in self.outputs.items()}
            return arrays, list(arrays.values())
        _refuse_unknown(given, self.outputs, "output")
        arrays = {
            name: given[name] if name in given else np.empty(port.shape, port.dtype)
            for name, port in self.outputs.items()
        }
        return arrays, [
            output_memory(arrays[name], port, f"out[{name!r}]", self._policy_queue)
            for name, port in self.outputs.items()
        ]


def _address(view: memoryview) -> int:
    return np.frombuffer(view, np.uint8).ctypes.data


def _hint_number(hint: Hint | None, name: str) -> int:
    known = (None, *get_args(Hint))
    if hint not in known:
        raise InvalidArgument(f"{name} is 'low', 'normal' or 'high', not {hint!r}")
    return known.index(hint)


def load(
    path: StrPath,
    *,
    camera: Size | None = None,
    threads: int = 0,
    device: str | None = None,
    warp_device: str | None = None,
    gpu_priority: Hint | None = None,
    gpu_performance: Hint | None = None,
) -> Model:
    """Opens an artifact, whole or chunked. It holds machine code: trust it as you would a program.

    `camera` is the size of frames that come as bare buffers; the default is the artifact's first camera.
    With `threads` 0, their number follows the affinity mask and the cgroup's quota.
    The last two are hints that only Qualcomm's OpenCL takes. At a low priority, the UI's work preempts a step.
    """
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise InvalidArgument(f"the path {path!r} holds a null byte")
    hints = _hint_number(gpu_priority, "gpu_priority"), _hint_number(gpu_performance, "gpu_performance")
    return Model(_core.Handle(encoded, threads, device or "", warp_device or "", *hints), camera)
