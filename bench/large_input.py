#!/usr/bin/env python3
"""Time a step whose input is large and in ordinary host memory, beside PyTorch's copies of it to an NVIDIA GPU.

The network only takes the maximum of each row, so the step is mostly the transfer. PyTorch's copy from pinned memory
shows what the bus allows.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import onnx.parser
import torch

from modelc_cli import Modelc, add_modelc_arguments
from torch_peer import median_seconds

STEPS = 100
ROW_FLOATS = 1000


def write_model(path: Path, rows: int) -> None:
    graph = f"maxima (float[{rows},{ROW_FLOATS}] x) => (float[{rows},1] y) {{ y = ReduceMax<axes = [1]>(x) }}"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}'), path)


def modelc_report(modelc: Modelc, rows: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        model, artifact = Path(folder, "model.onnx"), Path(folder, "model.mdlc")
        write_model(model, rows)
        modelc.check("compile", model, artifact)
        return modelc.bench(artifact, "--steps", STEPS)


def torch_copy_ms(rows: int, pinned: bool) -> float:
    on_host = torch.ones(rows, ROW_FLOATS, pin_memory=pinned)
    on_gpu = on_host.cuda()
    return 1e3 * median_seconds(lambda: on_gpu.copy_(on_host))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_modelc_arguments(parser)
    parser.add_argument("--megabytes", type=int, default=100)
    args = parser.parse_args()
    rows = args.megabytes * 10**6 // (4 * ROW_FLOATS)
    report = modelc_report(Modelc(args.modelc.resolve(), ["--target", "cuda", *args.compile_flags]), rows)
    step_ms = report["step_ms"]["p50"]
    print(f"modelc: {step_ms:.2f} ms a step, {report['network_ms']['p50']:.2f} ms of it in the network", flush=True)
    for memory in ("ordinary", "pinned"):
        copy_ms = torch_copy_ms(rows, pinned=memory == "pinned")
        print(f"PyTorch's copy from {memory} memory: {copy_ms:.2f} ms, {copy_ms / step_ms:.2f} times the step")


if __name__ == "__main__":
    main()
