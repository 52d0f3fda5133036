"""Builds ONNX files shaped like openpilot's: layers with seeded weights, and one output of named slices."""

import codecs
import math
import pickle
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper, numpy_helper

U8, F16, F32 = TensorProto.UINT8, TensorProto.FLOAT16, TensorProto.FLOAT

Value = str  # a tensor's name in the graph
Heads = dict[str, tuple[Value, int]]  # by name, a value of shape (1, size) and that size
Slices = dict[str, slice]


class Net:
    """An fp16 ONNX graph under construction. Weights keep the signal's variance, so outputs follow inputs."""

    def __init__(self, seed: int, tiny: bool) -> None:
        self.seed, self.tiny = seed, tiny
        self.reseed("")
        self.spell_out = False  # write Gelu and LayerNorm in elementary operators, as older exporters did
        self.nodes: list[onnx.NodeProto] = []
        self.inits: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self.image = (32, 64) if tiny else (128, 256)
        self.width = 64 if tiny else 512

    def reseed(self, part: str) -> None:
        """The same part gets the same weights in every file."""
        self.rng = np.random.default_rng([self.seed, zlib.crc32(part.encode())])

    def scaled(self, n: int) -> int:
        return max(8, n // 8) if self.tiny else n

    def input(self, name: str, dtype: int, shape: Sequence[int]) -> Value:
        self.inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def output(self, name: str, x: Value, dtype: int, shape: Sequence[int]) -> None:
        self.nodes.append(helper.make_node("Identity", [x], [name], name=f"node_{name}"))
        self.outputs.append(helper.make_tensor_value_info(name, dtype, shape))

    def const(self, value: ArrayLike, dtype: DTypeLike = np.float16) -> Value:
        self.inits.append(numpy_helper.from_array(np.asarray(value, dtype), f"c{len(self.inits)}"))
        return self.inits[-1].name

    def ints(self, value: ArrayLike) -> Value:
        return self.const(value, np.int64)

    def random(self, shape: int | tuple[int, ...], std: float, mean: float = 0.0) -> Value:
        return self.const(self.rng.standard_normal(shape, np.float32) * std + mean)

    def op(self, kind: str, *inputs: Value, **attrs: Any) -> Value:
        name = f"{kind.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name=f"node_{name}", **attrs))
        return name

    def reshape(self, x: Value, *shape: int) -> Value:
        return self.op("Reshape", x, self.ints(shape))

    def slice(self, x: Value, axis: int, start: int, stop: int = 2**63 - 1, step: int = 1) -> Value:
        return self.op("Slice", x, *(self.ints([v]) for v in (start, stop, axis, step)))

    def gelu(self, x: Value, form: str = "tanh") -> Value:
        if not self.spell_out:
            return self.op("Gelu", x, approximate=form)
        cubic = self.op("Add", x, self.op("Mul", self.const(0.044715), self.op("Mul", x, self.op("Mul", x, x))))
        gate = self.op("Add", self.const(1), self.op("Tanh", self.op("Mul", self.const(0.7978846), cubic)))
        return self.op("Mul", self.const(0.5), self.op("Mul", x, gate))

    def silu(self, x: Value) -> Value:
        return self.op("Mul", x, self.op("Sigmoid", x))

    def conv(
        self,
        x: Value,
        cin: int,
        cout: int,
        k: int = 1,
        stride: int = 1,
        group: int = 1,
        gain: float = 1.0,
        pad: int | None = None,
    ) -> Value:
        fan_in = cin // group * k * k
        weight = self.random((cout, cin // group, k, k), gain / math.sqrt(fan_in))
        return self.op(
            "Conv",
            x,
            weight,
            self.random(cout, 0.03),
            group=group,
            kernel_shape=[k, k],
            strides=[stride] * 2,
            pads=[k // 2 if pad is None else pad] * 4,
            dilations=[1, 1],
        )

    def gemm(self, x: Value, cin: int, cout: int, gain: float = 1.0) -> Value:
        return self.op("Gemm", x, self.random((cout, cin), gain / math.sqrt(cin)), self.random(cout, 0.03), transB=1)

    def linear(self, x: Value, cin: int, cout: int, gain: float = 1.0) -> Value:
        y = self.op("MatMul", x, self.random((cin, cout), gain / math.sqrt(cin)))
        return self.op("Add", y, self.random(cout, 0.03))

    def norm(self, x: Value, c: int) -> Value:
        scale, shift = self.random(c, 0.1, 1.0), self.random(c, 0.03)
        if not self.spell_out:
            return self.op("LayerNormalization", x, scale, shift, axis=-1, epsilon=1e-5)
        centred = self.op("Sub", x, self.op("ReduceMean", x, self.ints([-1])))
        variance = self.op("ReduceMean", self.op("Pow", centred, self.const(2)), self.ints([-1]))
        unit = self.op("Div", centred, self.op("Sqrt", self.op("Add", variance, self.const(1e-5))))
        return self.op("Add", self.op("Mul", unit, scale), shift)

    def save(self, path: Path, slices: Slices) -> None:
        graph = helper.make_graph(self.nodes, path.stem, self.inputs, self.outputs, self.inits)
        domains = {"": 20} | {n.domain: 1 for n in self.nodes if n.domain}
        model = helper.make_model(
            graph,
            ir_version=10,
            producer_name="standins",
            opset_imports=[helper.make_opsetid(*d) for d in domains.items()],
        )
        helper.set_model_props(
            model,
            {
                "output_slices": codecs.encode(pickle.dumps(slices, 4), "base64").decode(),
                "model_checkpoint": f"stand-in/{self.seed}",
            },
        )
        onnx.save(model, path)


def concat_heads(n: Net, heads: Heads, pad: int = 0) -> tuple[Value, int, Slices]:
    """The heads side by side, their total size, and where each lies."""
    slices, size = {}, 0
    for name, (_, length) in heads.items():
        slices[name], size = slice(size, size + length), size + length
    slices["pad"] = slice(-pad, None)  # 0:None without padding, as in real files
    values = [value for value, _ in heads.values()] + ([n.const(np.zeros((1, pad)))] if pad else [])
    return n.op("Concat", *values, axis=1), size + pad, slices
