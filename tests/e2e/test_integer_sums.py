"""`--precision mixed` and quantised files, whose products are summed in integers on the CPU."""

import platform
import random
from pathlib import Path

import numpy as np
import pytest

import mutations
import small_models
from checks import ROUNDING_CPU, assert_close, assert_same_bits, installed
from compare import relative_error
from reference import save

CAMERA = (320, 200)
MIXED = "--precision", "mixed"
rng = np.random.default_rng(0)

needs_shorts = pytest.mark.skipif(
    platform.machine() != "x86_64" or "avx2" not in Path("/proc/cpuinfo").read_text(), reason="needs AVX2"
)


def normal(*shape):
    return np.float32(rng.standard_normal(shape) / np.sqrt(shape[0]))


def plan_of(modelc, model, folder, *flags):
    result = modelc.check("compile", model, folder / "a.mdlc", "--dump", folder / "dump", *flags)
    return (folder / "dump/policy.plan").read_text(), result.stderr


def test_mixed_meets_its_tolerance_with_the_same_bits_on_any_threads(modelc, tiny, compiled, target):
    models = tiny("driving_supercombo")
    artifact, inputs = compiled(models, *MIXED, *ROUNDING_CPU), models.inputs(6, CAMERA)
    got = modelc.run(artifact, inputs, CAMERA, threads=1)
    assert_close(models, got, models.reference(inputs, CAMERA), 5e-3 if target == "cpu" else 1e-2)
    assert_same_bits(modelc.run(artifact, inputs, CAMERA, threads=3), got)
    modelc.check("verify", artifact)


def test_on_a_gpu_mixed_is_fp16(modelc, target, tmp_path):
    if target == "cpu":
        pytest.skip("only for a GPU")
    model = small_models.dense(tmp_path / "m.onnx", 64)
    for precision in ("mixed", "fp16"):
        modelc.check("compile", model, tmp_path / precision, "--precision", precision)
    assert (tmp_path / "mixed").read_bytes() == (tmp_path / "fp16").read_bytes()


@pytest.mark.cpu_only
@needs_shorts
@pytest.mark.parametrize("flags", [ROUNDING_CPU, ("--cpu", "x86-64-v3", "--cc", "clang")], ids=["native", "clang"])
def test_a_channel_with_tiny_weights_takes_no_digits_from_the_others(modelc, tmp_path, flags):
    if "clang" in flags:
        installed("clang")
    w, x = normal(256, 64), np.float32(rng.standard_normal((1, 32, 256)))
    w[3] *= 1e-4
    x[..., 3] *= 1e4
    text = "(float[32,256] x) => (float[32,64] y) { y = MatMul(x, w) }"
    plan, _ = plan_of(modelc, small_models.from_text(tmp_path / "m.onnx", text, w=w), tmp_path, *MIXED, *flags)
    assert "rounded shorts" in plan
    assert 1e-5 < relative_error(modelc.run(tmp_path / "a.mdlc", {"x": x})["y"], np.float64(x) @ w) < 5e-4
    x[0, 5, 0] = np.inf
    assert np.isnan(modelc.run(tmp_path / "a.mdlc", {"x": x})["y"][0]).all(1).tolist() == [i == 5 for i in range(32)]


@pytest.mark.cpu_only
@needs_shorts
def test_a_product_that_cancels_on_real_inputs_stays_float32(modelc, tmp_path):
    a, b = normal(256, 128), normal(128, 64)
    a -= a.mean(0)
    text = "(float[32,256] x) => (float[32,64] y) { p = MatMul(x, a)  r = Relu(p)  y = MatMul(r, b) }"
    model = small_models.from_text(tmp_path / "m.onnx", text, a=a, b=b)
    modelc, drive = modelc.with_flags(*ROUNDING_CPU), {"x": np.float32(rng.normal(100, 1, (2, 32, 256)))}
    save(tmp_path / "drive.npz", drive)

    def error():
        return relative_error(
            modelc.run(tmp_path / "a.mdlc", drive)["y"], np.maximum(np.float64(drive["x"]) @ a, 0) @ b
        )

    assert plan_of(modelc, model, tmp_path, *MIXED)[0].count("rounded shorts") == 2
    assert error() > 5e-3
    plan, said = plan_of(modelc, model, tmp_path, *MIXED, "--check-inputs", tmp_path / "drive.npz")
    assert (plan.count("rounded shorts"), "1 value kept in float32" in said) == (1, True)
    assert error() < 1e-3


@pytest.mark.cpu_only
@needs_shorts
def test_a_large_result_stays_float32_where_halves_fall_short(modelc, tmp_path):
    """Only AVX-512 stores halves. Without it the artifact is unchecked, and the evaluator imitates them."""
    x, a, b = np.float32(rng.standard_normal((1, 4096, 2))), normal(2, 64), normal(64, 2)
    x[0, 5] *= 1e6
    save(tmp_path / "drive.npz", {"x": x})

    def halves(mean, *flags):
        nodes = "p = MatMul(x, a)  s = Add(p, mean)  r = Relu(s)  y = MatMul(r, b)"
        text = f"(float[4096,2] x) => (float[4096,2] y) {{ {nodes} }}"
        model = small_models.from_text(tmp_path / "m.onnx", text, a=a, b=b - b.mean(0), mean=np.float32(mean))
        assert "warning" not in plan_of(modelc, model, tmp_path, *MIXED, "--cpu", "x86-64-v4", *flags)[1]
        return (tmp_path / "dump/policy.schedule").read_text().count("float16")

    assert halves(300) == 0
    assert halves(0, "--check-inputs", tmp_path / "drive.npz") == 0
    assert halves(0) == 1
    if modelc.inspect(tmp_path / "a.mdlc")["checked"]:
        assert np.isnan(modelc.run(tmp_path / "a.mdlc", {"x": x})["y"][0]).any(1).nonzero()[0].tolist() == [5]


@pytest.mark.cpu_only
@needs_shorts
def test_planted_faults_are_caught_at_mixed(modelc, tmp_path):
    modelc = modelc.with_flags(*ROUNDING_CPU)
    bench = mutations.Bench(modelc, tmp_path, mutations.NETWORKS["outlier channels"], "cpu", "mixed")
    assert "accumulate_shorts(sum[" in bench.source or "MULTIPLY_SPLIT(" in bench.source
    outcomes = [bench.verdict(mutant)[0] for mutant in mutations.sample(bench.source, 3, random.Random(0))]
    assert "caught" in outcomes
    assert set(outcomes) <= {"caught", "no effect"}


QUANTISED = {
    "QDQ": """q = QuantizeLinear(x, step, zero)  a = DequantizeLinear(q, step, zero)
        b = DequantizeLinear(w, step, none)  y = MatMul(a, b)""",
    "QOperator": """q = QuantizeLinear(x, step, zero)  p = QLinearMatMul(q, step, zero, w, step, none, one, zero)
        y = DequantizeLinear(p, one, zero)""",
    "dynamic": """q, s, z = DynamicQuantizeLinear(x)  p = MatMulInteger(q, w, z)  f = Cast<to = 1>(p)
        both = Mul(s, step)  y = Mul(f, both)""",
}


@pytest.mark.cpu_only
@needs_shorts
@pytest.mark.parametrize("form", QUANTISED)
def test_each_quantised_form_runs_on_exact_integer_sums(modelc, tmp_path, form):
    w, step = np.int8(rng.integers(-127, 128, (300, 40))), np.float32(2**-6)
    constants = {"w": w, "step": step, "zero": np.uint8(128), "none": np.int8(0), "one": np.float32(1)}
    text = f"(float[33,300] x) => (float[33,40] y) {{ {QUANTISED[form]} }}"
    plan, _ = plan_of(modelc, small_models.from_text(tmp_path / "m.onnx", text, **constants), tmp_path)
    assert "exact shorts" in plan or "exact bytes" in plan
    x = np.float32(rng.integers(-128, 128, (1, 33, 300))) * step
    want = np.float64(x) @ w * step
    want = np.clip(np.round(want), -128, 127) if form == "QOperator" else want
    np.testing.assert_array_equal(modelc.run(tmp_path / "a.mdlc", {"x": x})["y"], want)
