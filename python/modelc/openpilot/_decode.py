"""From the slices of a model's raw output to means, deviations and probabilities."""

import math
from collections.abc import Mapping

import numpy as np

from .._arrays import Array
from .._errors import Error

T_IDXS: Array = 10 * (np.arange(33) / 32) ** 2  # the seconds of the plan's rows
X_IDXS: Array = 192 * (np.arange(33) / 32) ** 2  # the metres of a lane line's rows

_GAUSSIANS = {
    "plan": (33, 15),
    "planplus": (33, 15),
    "lane_lines": (4, 33, 2),
    "road_edges": (2, 33, 2),
    "lead": (3, 6, 4),
    "pose": (6,),
    "sim_pose": (6,),
    "road_transform": (6,),
    "wide_from_device_euler": (3,),
    "lat_planner_solution": (33, 4),
    "desired_curvature": (1,),
    "action": (2,),
    "face_descs_lhd": (6,),
    "face_descs_rhd": (6,),
}
_MIXTURES = {"plan": (5, 1), "lead": (2, 3)}  # how many hypotheses older models have, and how many picks among them
_SOFTMAXES = {"desire_state": (8,), "desire_pred": (4, 8)}
_SIGMOIDS = ("meta", "lane_lines_prob", "lead_prob", "wheel_on_right")
_SIGMOID_ENDINGS = ("_prob_lhd", "_prob_rhd")


def _exp(x: Array) -> Array:
    result: Array = np.exp(np.minimum(x, 11))  # openpilot's limit, which keeps the result within float16
    return result


def _expect_length(name: str, raw: Array, *lengths: int) -> None:
    if raw.shape[1] not in lengths:
        raise Error(f"the output {name!r} has {raw.shape[1]} values, but decodes from {' or '.join(map(str, lengths))}")


def _gaussian(name: str, raw: Array) -> tuple[Array, Array]:
    shape = _GAUSSIANS[name]
    count = math.prod(shape)
    if name in _MIXTURES:
        hypotheses, picks = _MIXTURES[name]
        _expect_length(name, raw, 2 * count, hypotheses * (2 * count // picks + picks))
    else:
        _expect_length(name, raw, 2 * count)
    if raw.shape[1] == 2 * count:
        mean, log_deviation = raw[:, :count], raw[:, count:]
    else:
        # A hypothesis is its means, its log deviations, and a logit for each pick.
        mixture = raw.reshape(len(raw), hypotheses, -1)
        likeliest = mixture[:, :, -picks:].argmax(axis=1)
        chosen = np.take_along_axis(mixture[:, :, :-picks], likeliest[:, :, None], axis=1)
        mean, log_deviation = np.split(chosen, 2, axis=2)
    return mean.reshape(-1, *shape), _exp(log_deviation).reshape(-1, *shape)


def _softmax(name: str, raw: Array) -> Array:
    _expect_length(name, raw, math.prod(_SOFTMAXES[name]))
    logits = raw.reshape(-1, *_SOFTMAXES[name])
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    result: Array = weights / weights.sum(axis=-1, keepdims=True)
    return result


def decode(output: Array, output_slices: Mapping[str, slice]) -> dict[str, Array]:
    """One network's output, (N,) or (rows, N), as arrays with a leading axis of rows. Unknown heads stay raw."""
    rows = output.reshape(-1, output.shape[-1])
    decoded = {}
    for name, where in output_slices.items():
        raw = rows[:, where]
        if name in _GAUSSIANS:
            deviations = f"{name}_std" if name.startswith("face_descs") else f"{name}_stds"  # as openpilot spells them
            decoded[name], decoded[deviations] = _gaussian(name, raw)
        elif name in _SOFTMAXES:
            decoded[name] = _softmax(name, raw)
        elif name in _SIGMOIDS or name.endswith(_SIGMOID_ENDINGS):
            decoded[name] = 1 / (1 + _exp(-raw))
        elif name != "pad":
            decoded[name] = raw
    return decoded
