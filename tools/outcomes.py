"""Takes one ONNX model through `modelc compile` and `modelc run`, and says how that ended."""

import enum
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

from modelc_cli import Modelc, ModelcError
from reference import Arrays

TIME_LIMIT_S = 600


class Verdict(enum.Enum):
    PASSED = "passed"
    REFUSED = "refused"  # with a message that names the file
    ROUNDING = "16-bit rounding"  # right in float32, but the expected values carry 16-bit rounding errors
    WRONG = "wrong"
    CRASHED = "crashed"  # a failed self-check too


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    detail: str = ""
    outputs: Arrays = field(default_factory=dict)


def for_caller(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float32) if array.dtype.name in ("float16", "bfloat16") else array


def execute(modelc: Modelc, model: onnx.ModelProto, inputs: Arrays, constants: Arrays) -> Outcome:
    """One step. PASSED only says that there are outputs: judging them is left to the caller."""
    with tempfile.TemporaryDirectory() as folder:
        source, artifact = Path(folder, "model.onnx"), Path(folder, "model.mdlc")
        onnx.save(model, source)
        flags = []
        for index, (name, value) in enumerate(constants.items()):
            np.save(Path(folder, f"{index}.npy"), for_caller(value))
            flags += ["--constant", f"{name}={folder}/{index}.npy"]
        for info in model.graph.input:
            if info.name in inputs and any(not d.HasField("dim_value") for d in info.type.tensor_type.shape.dim):
                flags += ["--shape", f"{info.name}={'x'.join(map(str, inputs[info.name].shape))}"]
        try:
            result = modelc.call("compile", source, artifact, *flags, timeout=TIME_LIMIT_S)
            if result.returncode != 0:
                _, names_file, cause = result.stderr.partition(f"{source}: ")
                if result.returncode == 1 and names_file and "internal error" not in cause:
                    return Outcome(Verdict.REFUSED, " ".join(cause.split()))
                return Outcome(Verdict.CRASHED, f"exit status {result.returncode}: {result.stderr.strip()}")
            outputs = modelc.run(artifact, {name: for_caller(value)[None] for name, value in inputs.items()})
        except (ModelcError, subprocess.TimeoutExpired) as error:
            return Outcome(Verdict.CRASHED, str(error))
    return Outcome(Verdict.PASSED, outputs={name: np.asarray(steps[0]) for name, steps in outputs.items()})


def difference(got: Arrays, want: Arrays, rtol: float, atol: float) -> str:
    """What is wrong with `got`, or nothing. Integers must be equal. Floats are first rounded to the wanted type."""
    for name, wanted in want.items():
        if name not in got:
            return f"{name} is missing"
        value, expected = got[name], for_caller(wanted)
        if (value.dtype, value.shape) != (expected.dtype, expected.shape):
            return f"{name} is {value.dtype}{list(value.shape)}, not {expected.dtype}{list(expected.shape)}"
        with np.errstate(all="ignore"):
            value = for_caller(value.astype(wanted.dtype))
            is_float = value.dtype.kind == "f"
            close = np.isclose(value, expected, rtol, atol, equal_nan=True) if is_float else value == expected
        if not np.all(close):
            at = tuple(map(int, np.argwhere(~close)[0]))
            return f"{name}{list(at)} is {value[at]}, not {expected[at]} ({np.sum(~close)} of {value.size} differ)"
    return ""
