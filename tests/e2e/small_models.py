"""Plain ONNX models that compile in a moment."""

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper


def from_text(path, text, opset=20, **constants):
    """Saves a graph written in ONNX's text form, with `constants` as its initialisers."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}, "custom" : 1]> graph {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items())
    onnx.save(model, path)
    return path


def affine(path):
    """y = 2x + b. Exact for small whole numbers."""
    text = "(float[2,3] x, float[3] b) => (float[2,3] y) { twice = Add(x, x)  y = Add(twice, b) }"
    return from_text(path, text)


def affine_inputs(steps=2):
    return {"x": np.arange(6 * steps, dtype=np.float32).reshape(steps, 2, 3), "b": np.float32([[10, 20, 30]] * steps)}


def affine_outputs(inputs):
    return {"y": np.float32(2 * inputs["x"] + inputs["b"][:, None])}


def dense(path, size):
    """One matrix product, with size * size float32 weights."""
    weights = np.random.default_rng(0).normal(0, size**-0.5, (size, size)).astype(np.float32)
    return from_text(path, f"(float[1,{size}] x) => (float[1,{size}] y) {{ y = MatMul(x, w) }}", w=weights)


def write_chunks(path, parts, manifest="{}"):
    """Replaces a file by `parts`, named as openpilot names chunks."""
    for index, part in enumerate(parts, 1):
        path.with_name(f"{path.name}.chunk{index:02}of{len(parts):02}").write_bytes(part)
    path.with_name(f"{path.name}.chunkmanifest").write_bytes(manifest.format(len(parts)).encode())
    path.unlink()
