"""Plays modeld's part for one artifact, without a car: no desire, fixed delays, and the model's own speed."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._arrays import Array, Frame
from .._errors import Error
from ..openpilot import Action, Camera, ModelState, dm_warp_matrix, get_action, warp_matrix
from .job import Options

ACTION_T = (0.275, 0.525)  # delays of 0.2 s and 0.15 s, smoothing of 0 s and 0.3 s, and 0.075 s for the frame's age


class Driver:
    def __init__(self, artifact: Path, options: Options, threads: int) -> None:
        self._state, self._options = ModelState(artifact, threads=threads), options
        self.model = self._state.model
        self._rows: dict[str, list[Array]] = defaultdict(list)
        self._transforms: dict[str, Array] = {}
        self._speed = 0.0
        self._action: Action | None = None
        # The adapter keeps the curvature's history itself, as the runtime does the features'.
        self._zeros = {
            name: np.zeros(port.shape, port.dtype)
            for name, port in self.model.inputs.items()
            if not port.optional and not name.startswith("prev_desired_curv")
        }

    def look_through(self, cameras: Sequence[Camera]) -> None:
        shape = self.model.read_warped().shape
        names = self._state.vision_input_names
        if self.model.frame_count == 1:
            unit = math.isqrt(shape[-1] // 6)  # the artifact tells only the area; openpilot's is 3:2
            if 6 * unit * unit != shape[-1]:
                raise Error(f"a driver-monitoring image of {shape[-1]} pixels is not 3:2")
            self._transforms = {names[0]: dm_warp_matrix(cameras[0], model_size=(3 * unit, 2 * unit))}
            return
        size = (2 * shape[-1], 2 * shape[-2])
        self._transforms = {
            name: warp_matrix(camera, self._options.rpy, big=big, model_size=size)
            for name, camera, big in zip(names, cameras, (False, True))
        }

    def step(self, frames: Sequence[Frame]) -> dict[str, Array]:
        known = {
            "traffic_convention": (0, 1) if self._options.right_hand_drive else (1, 0),
            "action_t": ACTION_T,
            "lateral_control_params": (self._speed, 0.2),
            "calib": self._options.rpy,
        }
        outputs = self._state.run(dict(zip(self._transforms, frames)), self._transforms, self._zeros | known)
        assert outputs is not None
        if "pose" in outputs:
            self._speed = max(0.0, float(outputs["pose"][0, 0]))
        if "action" in outputs or "plan" in outputs:
            version = self.model.behavior_version
            self._action = get_action(outputs, self._speed, ACTION_T, self._action, behavior_version=version)
            outputs |= {name: np.array([value], np.float32) for name, value in self._action._asdict().items()}
        for name, array in outputs.items():
            if name not in ("hidden_state", "features"):  # up to 80 MB a minute, and of use only to the model
                self._rows[name].append(array.copy())
        return outputs

    def results(self) -> dict[str, Array]:
        return {name: np.concatenate(rows) for name, rows in self._rows.items()}
