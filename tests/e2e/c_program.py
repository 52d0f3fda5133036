"""Builds and calls run_steps.c."""

import subprocess
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent


def build(compiler, library, folder):
    program = folder / "run_steps"
    flags = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{HERE.parent.parent / 'include'}"]
    link = [library, f"-Wl,-rpath,{library.parent}"]
    subprocess.run([compiler, *flags, HERE / "run_steps.c", *link, "-o", program], check=True)
    return program


def run(command, artifact, description, inputs, camera):
    """The outputs, as `modelc run` gives them, and the program's messages."""
    names = [name for frame in description["frames"] for name in (frame, frame.replace("frame", "tfm"))]
    names += [name for name, port in description["inputs"].items() if not port.get("optional")]
    steps, frame_bytes = inputs["frame"].shape
    stream = b"".join(inputs[name][step].tobytes() for step in range(steps) for name in names)
    arguments = map(str, (artifact, *camera, frame_bytes, steps))
    result = subprocess.run([*command, *arguments], input=stream, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    record = np.dtype([(name, port["dtype"], tuple(port["shape"])) for name, port in description["outputs"].items()])
    rows = np.frombuffer(result.stdout, record)
    return {name: rows[name].copy() for name in record.names}, result.stderr.decode()
