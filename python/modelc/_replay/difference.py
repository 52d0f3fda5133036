"""How two artifacts' decoded outputs differ, head by head. Every array has a leading axis of steps."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .._arrays import Array
from .video import RATE

Outputs = Mapping[str, Array]


def _differences(ours: Outputs, theirs: Outputs) -> dict[str, Array]:
    """(steps, values) for each head that both have in one shape."""
    return {
        name: np.abs(np.subtract(array, theirs[name], dtype=np.float64)).reshape(len(array), -1)
        for name, array in ours.items()
        if name in theirs and theirs[name].shape == array.shape and array.size
    }


def summarize(ours: Outputs, theirs: Outputs) -> dict[str, Any]:
    heads = {}
    for name, difference in _differences(ours, theirs).items():
        size = max(np.linalg.norm(side[name].astype(np.float64)) for side in (ours, theirs))
        heads[name] = {
            "max": float(difference.max()),
            "rms": float(np.sqrt(np.mean(difference**2))),
            "relative": float(np.linalg.norm(difference) / size) if size else 0.0,
            "worst_step": int(difference.max(axis=1).argmax()),
        }
    return {"heads": heads, "not_compared": sorted({*ours, *theirs} - set(heads))}


def plot(ours: Outputs, theirs: Outputs, title: str, path: Path) -> None:
    differences = {name: d for name, d in _differences(ours, theirs).items() if not name.endswith(("_std", "_stds"))}
    columns = 4
    rows = max(1, math.ceil(len(differences) / columns))
    figure = Figure(figsize=(3.5 * columns, 2.1 * rows + 0.6), layout="constrained")
    for index, (name, difference) in enumerate(differences.items()):
        axes = figure.add_subplot(rows, columns, index + 1)
        seconds = np.arange(len(difference)) / RATE
        axes.plot(seconds, difference.max(axis=1), label="largest")
        axes.plot(seconds, np.sqrt(np.mean(difference**2, axis=1)), label="root mean square")
        axes.set_title(name, parse_math=False)
        axes.set_ylim(bottom=0)
        if index == 0:
            axes.legend()
    figure.suptitle(title, parse_math=False)
    figure.supxlabel("seconds")
    figure.savefig(path, dpi=80)
