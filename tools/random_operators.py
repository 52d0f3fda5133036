"""Each step adds one operator, with random operands and attributes, to a random model and returns its result."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from random_model import RandomModel, RejectedError, Value

Step = Callable[[RandomModel], Value]

ACTIVATIONS = (
    "Relu", "Relu", "Relu", "Sigmoid", "Tanh", "Gelu", "Gelu", "LeakyRelu", "HardSwish", "HardSigmoid", "Elu",
    "Softplus",
)  # fmt: skip
FUNCTIONS = (
    "Abs", "Neg", "Exp", "Erf", "Sin", "Cos", "Atan", "Asinh", "Floor", "Ceil", "Round", "Sign", "Softsign", "Selu",
    "Celu", "Mish", "Identity",
)  # fmt: skip
REDUCTIONS = ["Sum", "Sum", "Mean", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp", "Prod"]
INTEGER_TYPES = (TensorProto.INT32, TensorProto.INT64, TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16)


def any_axis(m: RandomModel, x: Value) -> int:
    return m.between(-x.rank if m.opset >= 11 else 0, x.rank - 1)


def with_axes(m: RandomModel, kind: str, x: Value, axes: list[int], input_since: int, **attributes: Any) -> Value:
    if m.opset >= input_since:
        return m.op(kind, x, m.ints(axes), **attributes)
    return m.op(kind, x, axes=axes, **attributes)


def broadcasts_with(a: Value, b: Value) -> bool:
    return all(1 in pair or pair[0] == pair[1] for pair in zip(a.shape[::-1], b.shape[::-1])) and (
        math.prod(np.broadcast_shapes(a.shape, b.shape)) <= 8 * max(a.array.size, b.array.size)
    )


def partner(m: RandomModel, x: Value) -> Value:
    """Something that broadcasts with x: an earlier value, or a new one."""
    if m.chance():
        return m.choice(x, *(v for v in m.pool if v.array.dtype == np.float32 and broadcasts_with(x, v)))
    shape = [m.choice(1, extent, extent if extent > 1 else m.between(1, 4)) for extent in x.shape]
    return m.choice(m.weights, m.weights, m.input)(shape[m.between(0, x.rank) :])


def activate(m: RandomModel, x: Value) -> Value:
    kind = m.choice(*ACTIVATIONS)
    if {"Gelu": 20, "HardSwish": 14}.get(kind, 0) > m.opset:
        kind = "Relu"
    return m.op(kind, x, approximate=m.choice("none", "tanh") if kind == "Gelu" else None)


def unary(m: RandomModel) -> Value:
    x = m.pick()
    if m.chance(0.15):
        positive = m.op("Add", m.op("Abs", x), m.constant(0.5))
        kind = m.choice("Sqrt", "Log", "Reciprocal", "Pow")
        return m.op(kind, positive, *([m.constant(m.choice(2, 3, 0.5, -1.5))] if kind == "Pow" else []))
    if m.chance(0.1):
        return m.op("Clip", x, m.constant(-0.5), m.constant(1)) if m.opset >= 11 else m.op("Clip", x, min=-0.5)
    return activate(m, x) if m.chance() else m.op(m.choice(*FUNCTIONS), x)


def binary(m: RandomModel) -> Value:
    x = m.pick()
    y, kind = partner(m, x), m.choice("Add", "Add", "Sub", "Mul", "Mul", "Div", "Min", "Max", "Mean")
    if kind == "Div":
        return m.op(kind, x, m.op("Add", m.op("Abs", y), m.constant(0.5)))
    return m.op(kind, *m.choice((x, y), (y, x)))


def select(m: RandomModel) -> Value:
    x = m.pick()
    mask = m.op(m.choice("Less", "Greater"), x, m.choice(m.constant(0.3), partner(m, x)))
    if m.chance(0.3):
        mask = m.op(m.choice("And", "Or", "Xor"), m.op("Not", mask), m.constant(m.rng.random(x.shape[1:]) < 0.5, bool))
    m.pool.append(mask)
    return m.op("Where", mask, *m.choice((x, partner(m, x)), (partner(m, x), x)))


def integer(m: RandomModel) -> Value:
    shape, dtype = m.pick().shape, m.choice(np.int32, np.int64, np.int8, np.uint8, np.int16, np.uint32)
    x = m.exact(np.asarray(m.rng.integers(-100, 100, shape)).astype(dtype))
    y = m.choice(m.constant, lambda a, t: m.exact(np.asarray(a, t)))(m.rng.integers(1, 9, shape[-1:]), dtype)
    result = m.op(m.choice("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "BitwiseXor", "Equal"), x, y)
    m.pool.append(m.op("Cast", result, to=m.choice(*INTEGER_TYPES)))
    return m.op("Mul", m.op("Cast", m.pool[-1], to=TensorProto.FLOAT), m.constant(1 / 64))


def quantize(m: RandomModel) -> Value:
    x, dtype = m.pick(1, 2, 3, 4), m.choice(np.uint8, np.int8)
    axis = m.choice(None, any_axis(m, x)) if m.opset >= 13 else None
    shape = [] if axis is None else [x.shape[axis]]
    grid = m.constant(2.0 ** -m.rng.integers(2, 8, shape)), m.constant(m.rng.integers(0, 100, shape), dtype)
    steps = m.op("QuantizeLinear", x, *grid, axis=axis)
    if x.rank == 1 or m.chance():
        return m.op("DequantizeLinear", steps, *grid, axis=axis)
    kind, shape = (
        ("ConvInteger", [m.extent(9), x.shape[1], 2, 2])
        if x.rank == 4
        else ("MatMulInteger", [x.shape[-1], m.extent()])
    )
    weights, zero = m.constant(m.rng.integers(0, 100, shape), dtype), m.constant(m.between(0, 100), dtype)
    sums = m.op(kind, steps, weights, zero, zero, pads=[1, 0, 0, 1] if x.rank == 4 else None)
    return m.op("Mul", m.op("Cast", sums, to=TensorProto.FLOAT), m.constant(2.0**-14))


def in_float64(m: RandomModel) -> Value:
    x = m.op("Cast", m.pick(1, 2, 3), to=TensorProto.DOUBLE)
    if m.chance():
        y = m.op("MatMul", x, m.constant(m.rng.standard_normal([x.shape[-1], m.extent()]), np.float64))
    else:
        y = m.op(m.choice("Softmax", "Tanh", "Sigmoid", "Exp", "Sin", "ReduceMean"), x)
    return m.op("Cast", y, to=TensorProto.FLOAT)


def reshape(m: RandomModel) -> Value:
    x = m.pick()
    shape, at = list(x.shape) or [1], m.between(0, max(x.rank - 1, 0))
    if m.chance(0.2):
        return with_axes(m, "Unsqueeze", x, [at], 13) if x.rank < 5 else m.op("Flatten", x, axis=at)
    span = m.between(1, 3)
    size = math.prod(shape[at : at + span])
    factor = m.choice(*(d for d in range(1, min(size, 64) + 1) if size % d == 0))
    shape[at : at + span] = m.choice([-1], [factor, -1], [-1, factor]) if x.rank < 5 else [-1]
    return m.op("Reshape", x, m.ints(shape))


def transpose(m: RandomModel) -> Value:
    x = m.pick(2, 3, 4, 5)
    return m.op("Transpose", x, perm=m.rng.permutation(x.rank).tolist())


def strided_slice(m: RandomModel) -> Value:
    x = m.pick(1, 2, 3, 4, 5)
    axes = m.rng.permutation(x.rank)[: m.between(1, 2)].tolist()
    steps = [m.choice(1, 1, 1, 2, 3, -1, -2) if m.opset >= 10 else 1 for _ in axes]
    bounds = [(m.between(0, x.shape[a] // 2), m.between(x.shape[a] // 2, x.shape[a] + 1)) for a in axes]
    starts, ends = zip(*((a, b) if step > 0 else (b, m.choice(a, -(2**40))) for (a, b), step in zip(bounds, steps)))
    if m.opset < 10:
        return m.op("Slice", x, starts=starts, ends=ends, axes=axes)
    return m.op("Slice", x, *map(m.ints, (starts, ends, axes, steps)))


def concat(m: RandomModel) -> Value:
    x = m.pick(1, 2, 3, 4, 5)
    axis = m.between(0, x.rank - 1)

    def rest(v: Value) -> tuple[object, ...]:
        return v.array.dtype, v.rank, v.shape[:axis], v.shape[axis + 1 :]

    new = m.choice(m.weights, m.input)([*x.shape[:axis], m.extent(9), *x.shape[axis + 1 :]])
    others = [m.choice(new, *(v for v in m.pool if rest(v) == rest(x))) for _ in range(m.between(1, 3))]
    return m.op("Concat", *m.choice([x, *others], [*others, x]), axis=axis)


def split(m: RandomModel) -> Value:
    x = m.pick(1, 2, 3, 4, 5)
    axis = any_axis(m, x)
    first = m.between(0, x.shape[axis])
    sizes = [first, x.shape[axis] - first]
    inputs = [m.ints(sizes)] if m.opset >= 13 else []
    a, b = m.ops("Split", 2, x, *inputs, axis=axis, split=None if inputs else sizes)
    m.pool.append(a)
    return b


def repeat(m: RandomModel) -> Value:
    x = m.pick()
    if m.chance():
        return m.op("Tile", x, m.ints([m.choice(1, 1, 2, 3) for _ in x.shape]))
    return m.op("Expand", x, m.ints([2] * m.chance(0.3) + [m.between(1, 5) if e == 1 else 1 for e in x.shape]))


def pad(m: RandomModel) -> Value:
    x, mode = m.pick(1, 2, 3, 4), m.choice("constant", "constant", "edge", "reflect", "wrap")
    least = -1 if mode == "constant" else 0
    pads = [m.choice(0, m.between(least, min(3, extent - 1) if least == 0 else 3)) for extent in x.shape * 2]
    fill = m.choice(0.0, 0.0, 1.5)
    if m.opset < 11:
        return m.op("Pad", x, pads=pads, mode=mode, value=fill)
    return m.op("Pad", x, m.ints(pads), m.constant(fill), mode=mode)


def indices(m: RandomModel, array: np.ndarray) -> Value:
    return m.choice(m.ints, m.exact)(np.asarray(array, np.int64))


def gather(m: RandomModel) -> Value:
    x = m.pick(1, 2, 3, 4)
    axis, kind = any_axis(m, x), m.choice("Gather", "Gather", "GatherElements", "GatherND")
    extent = x.shape[axis]
    if kind == "GatherND":
        depth, count = m.between(1, x.rank), m.extent(9)
        return m.op(kind, x, indices(m, np.stack([m.rng.integers(-e, e, count) for e in x.shape[:depth]], -1)))
    shape = [m.between(1, e) for e in x.shape] if kind == "GatherElements" else [m.extent(9)] * m.between(0, 2)
    return m.op(kind, x, indices(m, m.rng.integers(-extent, extent, shape)), axis=axis)


def scatter(m: RandomModel) -> Value:
    x = m.pick(1, 2, 3, 4)
    reduction = m.choice(None, None, "add", "max") if m.opset >= 18 else None
    if m.chance():
        axis = m.between(0, x.rank - 1)
        order = np.argsort(m.rng.random(x.shape), axis).take(range(m.between(1, x.shape[axis])), axis)
        return m.op("ScatterElements", x, indices(m, order), m.input(order.shape), axis=axis, reduction=reduction)
    box = [np.arange(start := m.between(0, e - 1), m.between(start + 1, e)) for e in x.shape[: m.between(1, x.rank)]]
    tuples = np.stack(np.meshgrid(*box, indexing="ij"), -1)[:: m.choice(1, 1, -1)]
    updates = m.input(tuples.shape[:-1] + x.shape[len(box) :])
    return m.op("ScatterND", x, indices(m, tuples.copy()), updates, reduction=reduction)


def reduce(m: RandomModel) -> Value:
    x, kind = m.pick(1, 2, 3, 4, 5), m.choice(*REDUCTIONS)
    axes = m.rng.permutation(x.rank)[: m.choice(1, 1, 2, 3)].tolist()
    result = with_axes(m, f"Reduce{kind}", x, axes, 13 if kind == "Sum" else 18, keepdims=m.choice(0, 1, 1))
    if result.rank == x.rank and m.chance():
        m.pool.append(result)
        return m.op(m.choice("Sub", "Mul"), x, result)
    return result


def along_axis(m: RandomModel) -> Value:
    x, kind = m.pick(1, 2, 3, 4), m.choice("Softmax", "Softmax", "LogSoftmax", "CumSum", "TopK", "ArgMax", "ArgMin")
    axis = any_axis(m, x)
    if kind == "CumSum":
        return m.op(kind, x, m.ints(axis), exclusive=m.between(0, 1), reverse=m.between(0, 1))
    if kind == "TopK":
        values, positions = m.ops(kind, 2, x, m.ints([m.between(1, x.shape[axis])]), axis=axis, largest=m.between(0, 1))
        m.pool.append(positions)
        return values
    return m.op(kind, x, axis=axis)


def rearrange(m: RandomModel) -> Value:
    x, kind = m.pick(4), m.choice("DepthToSpace", "SpaceToDepth", "Trilu")
    if kind == "Trilu":
        return m.op(kind, x, m.ints(m.between(-3, 3)), upper=m.between(0, 1))
    return m.op(kind, x, blocksize=2, mode=m.choice(None, "CRD") if kind == "DepthToSpace" else None)


def einsum(m: RandomModel) -> Value:
    x = m.pick(1, 2, 3, 4)
    extents = dict(zip("abcd", x.shape)) | {"y": m.extent(9), "z": m.extent(9)}
    first = "abcd"[: x.rank]
    second = "".join(m.rng.permutation(list(extents))[: m.between(1, 3)])
    output = "".join(label for label in m.rng.permutation(sorted(set(first + second))) if m.chance(0.7))
    if math.prod(extents[label] for label in set(first + second)) > 2_000_000:
        raise RejectedError
    return m.op("Einsum", x, m.weights([extents[label] for label in second]), equation=f"{first},{second}->{output}")


# A step appears as often as its weight.
OPERATORS: list[Step] = [
    *[unary, binary] * 4,
    *[reshape, transpose, strided_slice, concat, reduce] * 2,
    *[select, integer, quantize, in_float64, split, repeat, pad, gather, scatter, along_axis, rearrange, einsum],
]
