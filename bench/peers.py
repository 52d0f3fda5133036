#!/usr/bin/env python3
"""One peer at one setting, in a process of its own so that no other's threads or environment touch it.

It loads the networks, prints {"error": against the reference}, then answers each line of standard input, a number of
seconds, with {"ms": the times of running all the networks in turn, again and again for that long}. Arithmetic is
float32, unless the setting says "own precision".
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from compare import relative_error
from reference import Arrays, onnxruntime

Run = Callable[[], Arrays]

SETTINGS = {
    "openvino": ("f32 weights", "f16 weights", "f32 weights, unpinned", "f16 weights, unpinned"),
    "onnxruntime": ("all optimisations", "no layout change", "all optimisations, dynamic blocks"),
    "tinygrad": ("CLANG", "LLVM"),
}

# What a peer may do when it is not held to float32. The others compute in float32 by default.
OWN_PRECISION = {"openvino": tuple(f"own precision, {setting}" for setting in SETTINGS["openvino"])}


def load_openvino(path: Path, feed: Arrays, threads: int, setting: str) -> Run:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so that it reports to no one
    import openvino

    core = openvino.Core()
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # or it would leave out a granted core that is another's sibling
        "ENABLE_CPU_PINNING": "unpinned" not in setting,
    }
    if "own precision" not in setting:
        config |= {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}
    with tempfile.TemporaryDirectory() as folder:
        model = core.read_model(path)
        if "f16 weights" in setting:
            openvino.save_model(model, f"{folder}/model.xml", compress_to_fp16=True)
            model = core.read_model(f"{folder}/model.xml")
        compiled = core.compile_model(model, "CPU", config)
    request = compiled.create_infer_request()
    for port in compiled.inputs:
        request.get_tensor(port).data[...] = feed[next(name for name in port.names if name in feed)]
    outputs = {name: request.get_tensor(port) for port in compiled.outputs for name in port.names}

    def run() -> Arrays:
        request.infer(share_outputs=True)
        return {name: tensor.data for name, tensor in outputs.items()}

    return run


def load_onnxruntime(path: Path, feed: Arrays, threads: int, setting: str) -> Run:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    # A session's threads spin between runs, and would take the cores from the next network's.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if "no layout change" in setting:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    if "dynamic blocks" in setting:
        options.add_session_config_entry("session.dynamic_block_base", "4")
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    outputs = dict(zip((output.name for output in session.get_outputs()), session.run(None, feed)))
    binding = session.io_binding()
    for name, value in feed.items():
        binding.bind_cpu_input(name, value)
    for name, value in outputs.items():
        binding.bind_output(name, "cpu", 0, value.dtype, value.shape, value.ctypes.data)

    def run() -> Arrays:
        session.run_with_iobinding(binding)
        return outputs

    return run


def load_tinygrad(path: Path, feed: Arrays, threads: int, setting: str) -> Run:
    os.environ |= {"DEV": f"CPU:{setting}", "NUM_CPU_THREADS": str(threads)}  # read when it is imported
    # It would take the default LLVM, which on Debian 12 is too old for it.
    if libraries := sorted(Path("/usr/lib").glob("*/libLLVM-[0-9][0-9].so*"), key=lambda library: library.name):
        os.environ.setdefault("LLVM_PATH", str(libraries[-1]))
    from tinygrad import Device, Tensor, TinyJit
    from tinygrad.nn.onnx import OnnxRunner

    runner = OnnxRunner(path).to("CPU")
    Tensor.realize(*(value for value in runner.graph_values.values() if isinstance(value, Tensor)))
    inputs = {name: Tensor(value).contiguous().realize() for name, value in feed.items()}
    jit = TinyJit(lambda **values: {name: y.contiguous() for name, y in runner(values).items()}, prune=True)

    def run() -> Arrays:
        outputs = jit(**inputs)
        Device["CPU"].synchronize()
        return outputs

    return run


LOADERS = {"openvino": load_openvino, "onnxruntime": load_onnxruntime, "tinygrad": load_tinygrad}


def worst_error(got: dict[str, Any], want: Arrays) -> float:
    arrays = {name: value if isinstance(value, np.ndarray) else value.numpy() for name, value in got.items()}
    # A probability near zero is only good to about 1e-7 in any runtime, which must not rule a peer's setting out.
    return max(relative_error(arrays[name], want[name], floor=1e-3 * want[name].size ** 0.5) for name in want)


def step_ms(runs: list[Run], seconds: float, rate: float | None) -> dict[str, float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        for run in runs:
            run()
        times.append(time.perf_counter() - start)
        if rate:
            time.sleep(max(1 / rate - times[-1], 0))
    return {"p50": 1e3 * statistics.median(times), "min": 1e3 * min(times)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=LOADERS)
    parser.add_argument("setting")
    parser.add_argument("threads", type=int)
    parser.add_argument("networks", nargs="+", type=Path, help="each F.onnx with F.in.npz and F.want.npz beside it")
    parser.add_argument("--rate", type=float, help="steps a second")
    args = parser.parse_args()

    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever a peer prints is no answer
    runs, errors = [], []
    for path in args.networks:
        run = LOADERS[args.peer](path, dict(np.load(path.with_suffix(".in.npz"))), args.threads, args.setting)
        for _ in range(3):  # tinygrad compiles on its first two calls
            got = run()
        runs.append(run)
        errors.append(worst_error(got, dict(np.load(path.with_suffix(".want.npz")))))
    print(json.dumps({"error": max(errors)}), file=answers, flush=True)
    for line in sys.stdin:
        print(json.dumps({"ms": step_ms(runs, float(line), args.rate)}), file=answers, flush=True)


if __name__ == "__main__":
    main()
