"""Small models that reach the edges of a GPU's tiles: ragged sizes, groups, computed weights, unaligned heads."""

import numpy as np

from reference import onnxruntime
from small_models import from_text

CONVOLUTIONS = """(float[2,3,13,11] x, float[8,8,1,3] given)
  => (float[2,8,3,2] y, float[2,10,7,6] z, float[2,10] mean) {
    a = Conv<pads=[1,1,1,1]>(x, stem, bias)
    b = Gelu<approximate="tanh">(a)
    c = Conv<group=8, pads=[2,2,2,2], strides=[2,2]>(b, tripled)
    d = Conv<group=2, pads=[2,0,2,2], dilations=[2,1]>(c, grouped)
    e = Conv<pads=[0,1,0,1]>(d, given)
    f = Add(d, e)
    y = MaxPool<kernel_shape=[3,3], strides=[2,2]>(f)
    g = Conv(f, ragged)
    h = Conv<group=10, pads=[1,1,1,1]>(g, ten)
    z = Conv<group=5, pads=[1,1,1,1]>(h, odd)
    mean = ReduceMean<keepdims=0>(z, picture)
}"""
PICTURE = """(float[1,8,9,7] x) => (float[1,12,5,4] y) {
    a = Conv<pads=[1,1,1,1]>(x, dense)
    b = Conv<group=8, pads=[3,3,3,3]>(a, depthwise)
    c = Add(a, b)
    d = Concat<axis=1>(c, b)
    y = Conv<pads=[1,1,1,1], strides=[2,2]>(d, last)
}"""
ATTENTION = """(float[2,7,20] x) => (float[2,7,5] y, float[2,7] largest) {
    n = LayerNormalization(x, scale)
    q = MatMul(n, wq)
    k = MatMul(n, wk)
    kt = Transpose<perm=[0,2,1]>(k)
    scores = MatMul(q, kt)
    p = Softmax(scores)
    mixed = MatMul(p, k)
    s = Softmax(mixed)
    wide = MatMul(s, up)
    narrow = MatMul(wide, down)
    y = LayerNormalization(narrow, five)
    largest = ReduceMax<keepdims=0>(wide, last)
}"""
HEADS = """(float[1,24] x) => (float[1,28] y) {
    t = MatMul(x, trunk)
    h = Relu(t)
    a = MatMul(h, w1)  b = MatMul(h, w3)  c = MatMul(h, w5)  d = MatMul(h, w7)  e = MatMul(h, w4)  f = MatMul(h, w8)
    y = Concat<axis=1>(a, e, b, c, f, d)
}"""
NAMES = ("convolutions", "picture", "attention", "heads")


def write(folder, name):
    rng = np.random.default_rng(0)

    def filters(*shape):
        return np.float32(rng.normal(0, np.prod(shape[1:]) ** -0.5, shape))

    def matrix(*shape):
        return np.float32(rng.normal(0, shape[-2] ** -0.5, shape))

    text, constants = {
        "convolutions": (
            CONVOLUTIONS,
            {"stem": filters(8, 3, 3, 3), "bias": filters(8), "tripled": filters(24, 1, 5, 5)}
            | {"grouped": filters(8, 12, 3, 3), "ragged": filters(10, 8, 1, 1), "odd": filters(10, 2, 3, 3)}
            | {"ten": filters(10, 1, 3, 3), "picture": np.int64([2, 3])},
        ),
        "picture": (
            PICTURE,
            {"dense": filters(8, 8, 3, 3), "depthwise": filters(8, 1, 7, 7), "last": filters(12, 16, 3, 3)},
        ),
        "attention": (
            ATTENTION,
            {"scale": filters(20), "wq": matrix(20, 12), "wk": matrix(2, 20, 12), "up": matrix(12, 520)}
            | {"down": matrix(520, 5), "five": filters(5), "last": np.int64([2])},
        ),
        "heads": (HEADS, {"trunk": matrix(24, 36)} | {f"w{n}": matrix(36, n) for n in (1, 3, 4, 5, 7, 8)}),
    }[name]
    return from_text(folder / f"{name}.onnx", text, **constants)


def inputs_and_outputs(path):
    """For one step, by ONNX Runtime."""
    session, rng = onnxruntime.InferenceSession(path), np.random.default_rng(1)
    inputs = {value.name: np.float32(rng.normal(0, 1, value.shape)) for value in session.get_inputs()}
    outputs = dict(zip((value.name for value in session.get_outputs()), session.run(None, inputs)))
    return tuple({name: array[None] for name, array in arrays.items()} for arrays in (inputs, outputs))
