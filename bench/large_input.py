#!/usr/bin/env python3
"""Time a step whose input is large and on the host, beside PyTorch's copies of it to an NVIDIA GPU.

The network only takes the maximum of each row, so the step is mostly the transfer. The input is first in ordinary
memory and then in pinned memory, from which PyTorch's copy shows what the bus allows. This needs the installed package.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
import torch

import modelc
from torch_peer import median_seconds

ROW_FLOATS = 1000


def compile_maxima(folder: Path, rows: int) -> Path:
    model, artifact = folder / "model.onnx", folder / "model.mdlc"
    graph = f"maxima (float[{rows},{ROW_FLOATS}] x) => (float[{rows},1] y) {{ y = ReduceMax<axes = [1]>(x) }}"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}'), model)
    modelc.compile(model, output=artifact, target="cuda", quiet=True)
    return artifact


def compare(memory: str, model: modelc.Model, array: np.ndarray, tensor: Any) -> None:
    np.testing.assert_array_equal(model.policy({"x": array})["y"], array.max(1, keepdims=True))
    on_gpu = tensor.cuda()
    peer = 1e3 * median_seconds(lambda: on_gpu.copy_(tensor))
    own = 1e3 * median_seconds(lambda: model.policy({"x": array}))
    print(f"| {memory} | {peer:.2f} | {own:.2f} | {peer / own:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=100)
    rows = parser.parse_args().megabytes * 10**6 // (4 * ROW_FLOATS)
    array = np.random.default_rng(0).random((rows, ROW_FLOATS), np.float32)
    tensor = torch.from_numpy(array)
    print("| memory | PyTorch's copy ms | modelc's step ms | ratio |\n" + "|---" * 4 + "|")
    with tempfile.TemporaryDirectory() as folder, modelc.load(compile_maxima(Path(folder), rows)) as model:
        compare("ordinary", model, array, tensor)
        pinned = tensor.pin_memory()
        model.register_memory(array)
        compare("pinned", model, array, pinned)


if __name__ == "__main__":
    main()
