from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arrays import Array, Port, Size, byte_view, check_output_buffer, frame_fields, input_buffer
from ._description import Metadata, parse_description
from ._errors import InvalidArgument

StrPath = str | os.PathLike[str]


def _ports(described: dict[str, Any]) -> dict[str, Port]:
    return {
        name: Port(np.dtype(port["dtype"]), tuple(port["shape"]), port.get("optional", False))
        for name, port in described.items()
    }


def _refuse_unknown(given: Mapping[str, object], ports: Mapping[str, Port], kind: str) -> None:
    for name in given:
        if name not in ports:
            raise InvalidArgument(f"the artifact has no {kind} {name!r}; it has {', '.join(ports) or 'none'}")


class Model:
    """An artifact and its history, from load(). Calls release the GIL, and those from several threads take turns."""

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
        self.frame_count: int = len(description["frames"])
        self.inputs: Mapping[str, Port] = _ports(description["inputs"])
        self.outputs: Mapping[str, Port] = _ports(description["outputs"])
        self._warped = Port(np.dtype(np.uint8), tuple(handle.warped_shape()))
        width, height = camera or next(iter(description["camera_resolutions"]), (0, 0))
        self._camera = (width, height)

    def step(
        self,
        frames: Sequence[object],
        transforms: Sequence[ArrayLike] | Array,
        inputs: Mapping[str, Any],
        *,
        out: Mapping[str, Array] | None = None,
    ) -> dict[str, Array]:
        """A warp and then a policy, with all arguments checked before either."""
        outputs = self._output_arrays(out)
        self._handle.step(self._frames(frames, transforms), self._input_buffers(inputs), list(outputs.values()))
        return outputs

    def warp(self, frames: Sequence[object], transforms: Sequence[ArrayLike] | Array) -> None:
        """Warps each frame, road first, by its 3x3 matrix. A frame is a Frame, a VisionBuf or a bare buffer."""
        self._handle.warp(self._frames(frames, transforms))

    def policy(self, inputs: Mapping[str, Any], *, out: Mapping[str, Array] | None = None) -> dict[str, Array]:
        """Runs the networks on the latest warp. Outputs are new arrays, except those that `out` supplies."""
        outputs = self._output_arrays(out)
        self._handle.policy(self._input_buffers(inputs), list(outputs.values()))
        return outputs

    def read_warped(self) -> Array:
        """A copy of the latest warped images."""
        images = np.empty(self._warped.shape, np.uint8)
        self._handle.read_warped(images)
        return images

    def supply_warped(self, images: Any) -> None:
        """Takes the place of a warp()."""
        self._handle.supply_warped(input_buffer(images, self._warped, "images") if self.frame_count else b"")

    def register_memory(self, memory: Any) -> None:
        """Says that frames will lie in this buffer, so that a GPU can read them in place."""
        view = byte_view(memory, "the memory")
        self._handle.register_memory(view)
        self._registered.append(view)

    def unregister_memory(self, memory: Any) -> None:
        view = byte_view(memory, "the memory")
        self._handle.unregister_memory(view)
        self._registered = [kept for kept in self._registered if _address(kept) != _address(view)]

    def reset(self) -> None:
        """Returns all history, state and warped images to zero."""
        self._handle.reset()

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

    def _frames(self, frames: Sequence[object], transforms: Sequence[ArrayLike] | Array) -> list[Any]:
        if not isinstance(frames, (list, tuple, np.ndarray)):
            raise InvalidArgument(f"frames must be a list or a tuple, not {type(frames).__name__}")
        if not len(frames) == len(transforms) == self.frame_count:
            raise InvalidArgument(
                f"the artifact takes {self.frame_count} frames and as many transforms, "
                f"not {len(frames)} and {len(transforms)}"
            )
        return [frame_fields(frame, transform, self._camera) for frame, transform in zip(frames, transforms)]

    def _input_buffers(self, given: Mapping[str, Any]) -> list[Array | None]:
        _refuse_unknown(given, self.inputs, "input")
        buffers = []
        for name, port in self.inputs.items():
            value = given.get(name)
            if value is None and not port.optional:
                raise InvalidArgument(f"the input {name!r} of shape {port.shape} is missing")
            buffers.append(None if value is None else input_buffer(value, port, name))
        return buffers

    def _output_arrays(self, given: Mapping[str, Array] | None) -> dict[str, Array]:
        if given is None:
            return {name: np.empty(port.shape, port.dtype) for name, port in self.outputs.items()}
        _refuse_unknown(given, self.outputs, "output")
        for name, array in given.items():
            check_output_buffer(array, self.outputs[name], name)
        return {
            name: given[name] if name in given else np.empty(port.shape, port.dtype)
            for name, port in self.outputs.items()
        }


def _address(view: memoryview) -> int:
    return np.frombuffer(view, np.uint8).ctypes.data


def load(
    path: StrPath,
    *,
    camera: Size | None = None,
    threads: int = 0,
    device: str | None = None,
    warp_device: str | None = None,
) -> Model:
    """Opens an artifact, whole or chunked. It holds machine code: trust it as you would a program.

    `camera` is the size of frames that come as bare buffers; the default is the artifact's first camera.
    With `threads` 0, their number follows the affinity mask and the cgroup's quota.
    """
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise InvalidArgument(f"the path {path!r} holds a null byte")
    return Model(_core.Handle(encoded, threads, device or "", warp_device or ""), camera)
