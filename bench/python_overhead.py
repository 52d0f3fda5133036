#!/usr/bin/env python3
"""What Python adds to a step: Model.step() on a network of almost no work, less `modelc bench` on the same artifact."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import modelc
from onnx_builder import F32, U8, Net, concat_heads

ROUNDS, STEPS = 7, 5000


def write_model(path: Path) -> None:
    """driving_supercombo's inputs, and an output of its length."""
    n = Net(0, tiny=True)
    parts = [n.op("Cast", n.input(name, U8, (1, 12, 2, 2)), to=F32) for name in ("img", "big_img")]
    shapes = {"desire_pulse": (1, 2, 8), "features_buffer": (1, 2, 2), "traffic_convention": (1, 2), "action_t": (1, 2)}
    parts += [n.input(name, F32, shape) for name, shape in shapes.items()]
    joined = n.op("Concat", *(n.reshape(part, 1, -1) for part in parts), axis=1)
    heads = {"seen": (joined, 120), "rest": (n.const(np.zeros((1, 2454)), np.float32), 2454)}
    output, length, slices = concat_heads(n, heads | {"hidden_state": ("action_t", 2)})
    n.output("outputs", output, F32, (1, length))
    n.save(path, slices)


def median_us(step: Callable[[], object]) -> float:
    times = []
    for _ in range(STEPS):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def compare(artifact: Path) -> None:
    model = modelc.load(artifact, threads=1)
    frames = [modelc.Frame(bytes(4804608), 1928, 1208, 2048, 2490368)] * 2
    transforms = [np.eye(3, dtype=np.float32)] * 2
    inputs = {name: np.zeros(port.shape, port.dtype) for name, port in model.inputs.items() if not port.optional}
    bench = [sys.executable, "-m", "modelc", "bench", str(artifact), "--json", "--threads=1", f"--steps={STEPS}"]
    natives, pythons = [], []
    for _ in range(ROUNDS):
        natives.append(1000 * json.loads(subprocess.check_output(bench))["step_ms"]["p50"])
        pythons.append(median_us(lambda: model.step(frames, transforms, inputs)))
    native, python = statistics.median(natives), statistics.median(pythons)
    print(f"median step: {python:.1f} µs from Python, {native:.1f} µs from C; overhead {python - native:.1f} µs")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, artifact = Path(folder, "idle.onnx"), Path(folder, "idle.mdlc")
        write_model(source)
        modelc.compile(supercombo_onnx=source, output=artifact, quiet=True)
        compare(artifact)


if __name__ == "__main__":
    main()
