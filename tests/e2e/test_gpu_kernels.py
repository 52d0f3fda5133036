"""Each kind of GPU kernel on ragged shapes, against ONNX Runtime. On the cpu target, the simulator runs them."""

import itertools
import os
import re

import numpy as np
import onnx
import onnxruntime
import pytest

from compare import relative_error
from small_models import from_text

TOLERANCES = {"fp32": 5e-4, "fp16": 1e-2}


class Layers:
    """Independent pieces of one graph, so that one compile tests many and they share their launches."""

    def __init__(self, is_slow=False):
        self.is_slow = is_slow  # a CPU runs the kernels, so a large case is only as large as its forms need
        self.rng = np.random.default_rng(0)
        self.inputs, self.constants, self.lines, self.outputs = {}, {}, [], []

    def input(self, *shape, mean=0.0, deviation=1.0):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = np.float32(self.rng.normal(mean, deviation, shape))
        return name

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def weights(self, *shape, terms=1):
        return self.constant(np.float32(self.rng.normal(0, terms**-0.5, shape)))

    def node(self, operator, *inputs, **attributes):
        name = f"v{len(self.lines)}"
        settings = ", ".join(f"{key} = {value}" for key, value in attributes.items())
        self.lines.append(f"{name} = {operator}{f' <{settings}>' if settings else ''} ({', '.join(inputs)})")
        return name

    def linear(self, x, terms, columns):
        return self.node(
            "Add", self.node("MatMul", x, self.weights(terms, columns, terms=terms)), self.weights(columns)
        )

    def conv(self, x, channels, outputs, size, stride=1, groups=1, dilation=1):
        weights = self.weights(outputs, channels // groups, size, size, terms=channels // groups * size * size)
        pads = [size // 2 * dilation] * 4
        settings = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": pads, "group": groups}
        return self.node("Conv", x, weights, self.weights(outputs), **settings)

    def layer_norm(self, x, terms):
        return self.node("LayerNormalization", x, self.weights(terms), self.weights(terms))

    def save(self, path):
        inputs = ", ".join(f"float{list(array.shape)} {name}" for name, array in self.inputs.items())
        outputs = ", ".join(f"float[] {name}" for name in self.outputs)
        from_text(path, f"({inputs}) => ({outputs}) {{ {'  '.join(self.lines)} }}", **self.constants)
        onnx.save(onnx.shape_inference.infer_shapes(onnx.load(path), strict_mode=True), path)
        return path


def products(g):
    for rows, terms, columns in ((1, 1283, 55), (9, 200, 990), (17, 2, 3), (345, 96, 36), (130, 520, 72)):
        g.outputs.append(g.linear(g.node("Relu", g.linear(g.input(rows, terms), terms, columns)), columns, 24))
    g.outputs.append(g.node("MatMul", g.input(3, 1, 21, 40), g.input(3, 2, 40, 24)))
    g.outputs.append(g.node("MatMul", g.input(2, 3, 5, 19), g.weights(3, 19, 7)))


def product_chains(g):
    for rows, widths in ((1, (520, 30, 32, 13)), (9, (40, 200, 7)), (2500, (24, 100, 64))):
        x = g.input(rows, widths[0])
        for terms, columns in itertools.pairwise(widths):
            x = g.node("Tanh", g.linear(x, terms, columns))
        g.outputs.append(x)
    first = g.node("Relu", g.conv(g.input(1, 8, 19, 23), 8, 24, 3, 2))
    g.outputs.append(g.node("Add", first, g.conv(g.node("Relu", g.conv(first, 24, 40, 1)), 40, 24, 1)))


def deep_product(g):
    """Alone in its launch, so that it may be split over a cluster."""
    g.outputs.append(g.linear(g.layer_norm(g.linear(g.input(100, 24), 24, 6152), 6152), 6152, 200))


def convolutions(g):
    for channels, outputs, size, stride, groups in ((3, 20, 3, 2, 1), (4, 32, 4, 4, 1), (24, 36, 3, 1, 3)):
        x = g.node("Relu", g.conv(g.input(2, channels, 19, 23), channels, outputs, size, stride, groups))
        g.outputs.append(g.conv(x, outputs, 10, 3, dilation=2))
    # With one channel, as in sound, a pixel's neighbour is nearer in memory than its next tap.
    g.outputs.append(g.node("Conv", g.input(1, 1, 18, 16), g.weights(16, 1, 3, 1)))
    g.outputs.append(g.node("Conv", g.input(1, 1, 68), g.weights(16, 1, 3), dilations=[2]))


def depthwise(g):
    for channels, multiplier, size, stride, dilation in ((20, 1, 5, 2, 1), (7, 2, 7, 2, 1), (6, 3, 3, 1, 2)):
        x = g.input(2, channels, 15, 23)
        g.outputs.append(g.conv(x, channels, channels * multiplier, size, stride, channels, dilation))
    first = g.conv(g.input(1, 44, 13, 21), 44, 44, 3, groups=44)
    g.outputs.append(g.node("Add", first, g.conv(g.conv(first, 44, 44, 7, groups=44), 44, 44, 1)))


def expansions(g):
    """The depthwise layer's padding is zero, and not what the layer before it would make of a zero."""
    for images, channels, expanded, size, stride in ((1, 20, 44, 5, 1), (2, 8, 24, 3, 2)):
        x = g.conv(g.input(images, 4, 13, 19), 4, channels, 3)
        x = g.node("Sigmoid", g.conv(x, channels, expanded, 1))
        g.outputs.append(g.node("Relu", g.conv(x, expanded, expanded, size, stride, expanded)))
    planes = g.input(1, 8, 1, 32)
    g.outputs.append(g.conv(g.node("Relu", g.conv(planes, 8, 32, 1)), 32, 32, 1, groups=32))


def attention(g):
    for queries, keys, depth in ((1, 9, 64), (37, 50, 24), (70, 288, 64)):
        q, k, v = (g.linear(g.input(3, tokens, 8), 8, depth) for tokens in (queries, keys, keys))
        scores = g.node("MatMul", q, g.node("Transpose", k, perm=[0, 2, 1]))
        mask = g.constant(np.triu(np.ones((queries, keys), bool), 1 + keys - queries))
        scaled = g.node("Mul", scores, g.constant(np.float32(0.5 * depth**-0.5)))
        masked = g.node("Where", mask, g.constant(np.float32(-np.inf)), scaled)
        g.outputs.append(g.node("MatMul", g.node("Softmax", masked), v))
    # As in Swin, with a scale on a slice and a mask for each window.
    parts = g.linear(g.input(6, 21, 8), 8, 48)
    q, k, v = (g.node("Slice", parts, *(g.constant(np.int64([n])) for n in (i, i + 16, 2))) for i in (0, 16, 32))
    scores = g.node("MatMul", g.node("Mul", q, g.constant(np.float32(0.25))), g.node("Transpose", k, perm=[0, 2, 1]))
    masked = g.node("Add", g.node("Reshape", scores, g.constant(np.int64([2, 3, 21, 21]))), g.weights(3, 21, 21))
    weights = g.node("Softmax", g.node("Reshape", masked, g.constant(np.int64([6, 21, 21]))))
    g.outputs.append(g.node("MatMul", weights, v))
    # With something between the softmax and the values, the weights must be whole before they are used.
    weights = g.node("Softmax", g.node("MatMul", k, g.node("Transpose", v, perm=[0, 2, 1])))
    g.outputs.append(g.node("MatMul", g.node("Mul", weights, g.weights(21, 21)), q))


def rows(g):
    for count, terms in ((1, 512), (300, 64), (5, 1001), (33, 3), (2, 20000)):
        g.outputs += [g.layer_norm(g.input(count, terms), terms), g.node("Softmax", g.input(count, terms))]
    for count, terms, columns in ((1, 64, 10), (50, 200, 96)):
        g.outputs.append(g.linear(g.layer_norm(g.linear(g.input(count, 8), 8, terms), terms), terms, columns))
    for axes in ([1], [2], [0, 2], [0, 1], [0, 1, 2]):
        x, where = g.input(7, 345, 12, mean=1), g.constant(np.int64(axes))
        g.outputs += [g.node("ReduceSum", x, where), g.node("ReduceMax", x, where)]


def large_sums(g):
    """A half ends at 65504."""
    near_100 = g.node("MatMul", g.input(2048, 8, mean=100), g.constant(np.eye(8, dtype=np.float32)))
    total = g.node("ReduceSum", near_100, g.constant(np.int64([0])))
    g.outputs += [g.node("ReduceMean", near_100, g.constant(np.int64([0]))), g.linear(total, 8, 16)]
    g.outputs.append(g.node("ReduceMean", g.input(1, 2048, mean=100)))


def spelled_out_layer_norm(g):
    """The square of 300 is no half. With its square used again, the second is not recognised as a norm."""
    for shows_variance in (False, True):
        x = g.node("MatMul", g.node("Sign", g.input(9, 64)), g.constant(300 * np.eye(64, dtype=np.float32)))
        last = g.constant(np.int64([-1]))
        centred = g.node("Sub", x, g.node("ReduceMean", x, last))
        square = g.node("Pow", centred, g.constant(np.float32(2)))
        deviation = g.node("Sqrt", g.node("Add", g.node("ReduceMean", square, last), g.constant(np.float32(1e-5))))
        g.outputs.append(g.linear(g.node("Div", centred, deviation), 64, 16))
        if shows_variance:
            g.outputs.append(g.linear(square, 64, 16))


def large_products(g):
    """Large enough for wgmma, and the second for a split through memory."""
    rows, terms = (70, 240) if g.is_slow else (300, 200)
    g.outputs.append(g.linear(g.node("Relu", g.linear(g.input(rows, terms), terms, 4096)), 4096, 264))


def wide_products(g):
    """So many rows that Hopper gives a block more than 128 columns."""
    terms = 136 if g.is_slow else 330
    g.outputs.append(g.node("Relu", g.linear(g.node("Relu", g.linear(g.input(1930, 8), 8, terms)), terms, 1480)))
    if not g.is_slow:  # a cluster shares this one's tiles
        deep = g.linear(g.node("Relu", g.linear(g.node("Softmax", g.input(2040, 8)), 8, 4096)), 4096, 1016)
        g.outputs.append(g.linear(g.node("Relu", deep), 1016, 8))


def rings(g):
    """So many tiles that a block of Hopper's takes several, as twins do here beside a small kernel."""
    rows, terms, columns = (26_001, 8, 120) if g.is_slow else (40_001, 328, 520)
    first = g.node("Relu", g.linear(g.layer_norm(g.input(rows, terms), terms), terms, columns))
    for _ in range(2):
        g.outputs.append(g.node("Add", first, g.linear(first, columns, columns)))
    g.outputs.append(g.node("Softmax", g.node("Slice", first, *(g.constant(np.int64([n])) for n in (5, 9, 0)))))


def batched_ring(g):
    """In pairs of blocks. A batch's last tile reaches into the next, and a row's results do not fill vectors."""
    rows, terms, columns = (8001, 200, 70) if g.is_slow else (20_001, 200, 301)
    g.outputs.append(
        g.node("MatMul", g.node("Relu", g.linear(g.input(4, rows, 8), 8, terms)), g.weights(4, terms, columns))
    )


def thin_ring(g):
    """The copy engine's tile has more terms than the matrix."""
    g.outputs.append(g.linear(g.node("Relu", g.linear(g.input(4096, 8), 8, 24)), 24, 1024))


def short_ring(g):
    """The copy engine's tile has more rows than the matrix."""
    g.outputs.append(g.linear(g.node("Relu", g.linear(g.input(100, 8), 8, 64)), 64, 50_000))


def norms_before_large_products(g):
    """On Hopper they are folded into wgmma tiles."""
    for rows, terms, columns in ((130, 1000, 520 if g.is_slow else 4096), (300, 520, 456)):
        x = g.linear(g.input(rows, 8, mean=1), 8, terms)
        g.outputs.append(g.linear(g.node("Relu", g.linear(g.layer_norm(x, terms), terms, columns)), columns, 8))


RINGS = (rings, batched_ring, thin_ring, short_ring)
CASES = (
    products,
    product_chains,
    deep_product,
    large_products,
    wide_products,
    *RINGS,
    norms_before_large_products,
    convolutions,
    depthwise,
    expansions,
    attention,
    rows,
    large_sums,
    spelled_out_layer_norm,
)


def build(case, is_slow=False):
    layers = Layers(is_slow)
    case(layers)
    return layers


def simulated(architecture):
    return "--target", "cuda", "--cuda-arch", architecture, "--simulate"


def assert_matches_onnx_runtime(modelc, folder, layers, precision, *flags, **options):
    path, artifact = layers.save(folder / "model.onnx"), folder / "model.mdlc"
    modelc.check("compile", path, artifact, "--precision", precision, "--dump", folder, *flags, **options)
    got = modelc.run(artifact, {name: array[None] for name, array in layers.inputs.items()})
    want = onnxruntime.InferenceSession(path).run(layers.outputs, layers.inputs)
    errors = {name: relative_error(got[name][0], array) for name, array in zip(layers.outputs, want)}
    assert all(error <= TOLERANCES[precision] for error in errors.values()), errors


def assert_kernels_use(folder, patterns):
    """So that no case quietly stops testing what it is for."""
    source = next(path for path in (folder / "policy.cu", folder / "policy.hip") if path.exists()).read_text()
    kernels = source[source.index("INLINE void kernel_") :]
    assert [pattern for pattern in patterns if not re.search(pattern, kernels)] == []


def lacks_opencl_gpu(modelc):
    devices = [line for line in modelc.check("devices").stdout.splitlines() if line.startswith("opencl")]
    return all("not a GPU" in device for device in devices)


ON_HOPPER = {
    product_chains: [r"left1"],
    expansions: [r"expanded"],
    deep_product: [r"__cluster_dims__"],
    large_products: [r"WarpgroupTile<\d+>"],
    wide_products: [r"WarpgroupTile<(192|256)>"],
    rings: [r"ChunkRing<\d+, \d, 1>", r"ends_as_spare_thread"],
    batched_ring: [r"ChunkRing<\d+, \d, 2>"],
    thin_ring: [r"ChunkRing"],
    short_ring: [r"ChunkRing"],
    norms_before_large_products: [r"WarpgroupTile<\d+, \d>"],
    attention: [r"tile.step<\d+, \d+, true>", r"RunningSoftmax"],
}


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_matches_onnx_runtime(modelc, target, tmp_path, monkeypatch, case, precision):
    if case is wide_products and precision == "fp32":
        pytest.skip("only halves have wide tiles")
    if case in RINGS and (precision == "fp32" or target == "opencl"):
        pytest.skip("only halves on Hopper have rings")
    if target == "opencl" and lacks_opencl_gpu(modelc):
        # Compiled without a driver, the kernels keep to an Adreno's limits and run only once. For that one run, most
        # take far longer to optimise than to run.
        no_driver = os.environ | {"OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_FILENAMES": ""}
        if case not in (deep_product, large_products, wide_products, norms_before_large_products):
            monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable")
        assert_matches_onnx_runtime(modelc, tmp_path, build(case, is_slow=True), precision, env=no_driver)
    elif target != "cpu":
        assert_matches_onnx_runtime(modelc, tmp_path, build(case), precision)
    elif precision == "fp32":
        assert_matches_onnx_runtime(modelc, tmp_path, build(case, is_slow=True), precision, *simulated("sm_87"))
    else:
        assert_matches_onnx_runtime(modelc, tmp_path, build(case, is_slow=True), precision, *simulated("sm_90"))
        assert_kernels_use(tmp_path, ON_HOPPER.get(case, []))
