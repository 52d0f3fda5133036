"""One artifact, and the state that modeld keeps outside its networks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._arrays import Array, Port, input_buffer
from .._errors import Error, InvalidArgument
from .._model import Model
from ._decode import decode

_CURVATURE_INPUTS = ("prev_desired_curv", "prev_desired_curvs")

# Where two networks have a head of one name, the later one here wins.
_PRECEDENCE = ("model", "vision", "off_policy", "policy", "on_policy")


def _is_desire(name: str) -> bool:
    return name in ("desire", "desire_pulse")


class Runner:
    def __init__(self, model: Model, desire_pulse: bool) -> None:
        if model.model_type in ("model", "warp"):
            raise Error(
                f"it is a plain {model.model_type}; compile it with --supercombo-onnx, --vision-onnx or --dm-onnx"
            )
        self.model = model
        self._desire_pulse = desire_pulse
        self._desire_input = next(filter(_is_desire, model.inputs), None)
        self._curvature_input = next((name for name in _CURVATURE_INPUTS if name in model.inputs), None)
        # An artifact that cannot be decoded or run must fail now, and not on the road. This also warms it up.
        self._decode({name: np.zeros(port.shape, port.dtype) for name, port in model.outputs.items()})
        model.verify()
        self._forget()

    def reset(self) -> None:
        self.model.reset()
        self._forget()

    def _forget(self) -> None:
        self._last_desire: Array | float = 0.0
        rows = int(np.prod(self.model.inputs[self._curvature_input].shape)) if self._curvature_input else 1
        self._curvatures = np.zeros(self.model.frame_skip * (rows - 1) + 1, np.float32)

    def missing_inputs(self, given: Mapping[str, Any]) -> list[str]:
        supplied = {*given, self._curvature_input, self._desire_input if any(map(_is_desire, given)) else None}
        return [name for name, port in self.model.inputs.items() if not port.optional and name not in supplied]

    def run(
        self, frames: list[object], transforms: list[Any], given: Mapping[str, Any], prepare_only: bool
    ) -> dict[str, Array] | None:
        if prepare_only and self.model.image_history_pipeline == "warp":
            self.model.warp(frames, transforms)
            return None
        inputs = {name: given[name] for name in self.model.inputs if name in given}
        desire = self._last_desire
        if self._desire_input:
            desire = self._desire(given, self.model.inputs[self._desire_input])
            pulse = np.where(desire - self._last_desire > 0.99, desire, np.float32(0))
            inputs[self._desire_input] = pulse if self._desire_pulse else desire
        if self._curvature_input:
            inputs.setdefault(self._curvature_input, self._curvatures[:: self.model.frame_skip])

        outputs = self._decode(self.model.step(frames, transforms, inputs))

        # Only now, so that a refused call changes nothing.
        self._last_desire = desire
        if "desired_curvature" in outputs:
            self._curvatures[:-1] = self._curvatures[1:]
            self._curvatures[-1] = outputs["desired_curvature"][0, 0]
        return outputs

    @staticmethod
    def _desire(given: Mapping[str, Any], port: Port) -> Array:
        name = next(filter(_is_desire, given), None)
        if name is None:
            raise InvalidArgument(f"the input 'desire' of shape {port.shape} is missing")
        desire = input_buffer(given[name], port, name).flatten()
        if not np.isfinite(desire).all():  # the pulse would hide it from the runtime's own check
            raise InvalidArgument(f"the input {name!r} holds NaN or infinity")
        desire[0] = 0  # "none" is no desire
        return desire

    def _decode(self, raw: Mapping[str, Array]) -> dict[str, Array]:
        outputs = {}
        for role in sorted(raw, key=_PRECEDENCE.index):
            slices = self.model.metadata[role]["output_slices"]
            if not slices:
                raise Error(f"its network {role!r} has no output_slices metadata")
            outputs.update(decode(raw[role], slices))
        return outputs
