"""The self-check: a wrong kernel is named, a right one is let through, and too little precision is never silent."""

import json
import os
import random

import numpy as np
import pytest

import mutations
import small_models
from checks import assert_refused
from compare import relative_error
from modelc_cli import Modelc
from reference import save
from test_gpu_kernels import simulated

rng = np.random.default_rng(0)


def normal(*shape, scale=1.0, dtype=np.float16):
    return (rng.standard_normal(shape) * scale).astype(dtype)


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


A, B = normal(64, 64, scale=1 / 8), normal(64, 64, scale=1 / 8)
HALVES = "(float16[32,64] x) => (float16[32,64] y)"


def norm_after_mean(path, mean):
    nodes = "p = MatMul(x, a)  q = Add(p, mean)  n = LayerNormalization(q, one)  y = MatMul(n, b)"
    constants = {"mean": np.full(64, mean, np.float16), "one": np.ones(64, np.float16)}
    return small_models.from_text(path, f"{HALVES} {{ {nodes} }}", a=A, b=B, **constants)


@pytest.fixture
def on_gpu(target):
    if target == "cpu":
        pytest.skip("the CPU stores no activations as halves")


@pytest.fixture
def with_chains(modelc, target):
    """On the cpu target it compiles for the simulator, where two small products run as one kernel too."""
    return Modelc(modelc.binary, simulated("sm_87")) if target == "cpu" else modelc


def error_of(modelc, artifact, x, want):
    return relative_error(modelc.run(artifact, {"x": np.float32(x)[None]})["y"][0], want)


def remarks(result):
    return [line for line in result.stderr.splitlines() if line.startswith(("warning:", "note:"))]


def compiler_that_changes(folder, expression):
    """The flags for a C compiler that first gives the source to sed."""
    path = folder / "cc"
    path.write_text(f'#!/bin/sh\nfor a; do case $a in *.c) sed -i \'{expression}\' "$a";; esac; done\nexec cc "$@"\n')
    path.chmod(0o755)
    return "--cc", path


@pytest.mark.parametrize(
    ("network", "precision"),
    [pytest.param("outlier channels", "fp32", marks=pytest.mark.cpu_only), ("saturated units", "fp16")],
)
def test_a_sample_of_planted_faults_is_caught(modelc, target, tmp_path, network, precision):
    if target == "cuda":
        pytest.skip("faults are planted only in C and OpenCL")
    bench = mutations.Bench(modelc, tmp_path, mutations.NETWORKS[network], target, precision)
    planted = mutations.sample(bench.source, 5 if target == "cpu" else 3, random.Random(0))
    outcomes = [bench.verdict(mutant)[0] for mutant in planted]
    assert "caught" in outcomes
    assert set(outcomes) <= {"caught", "no effect"}


@pytest.mark.cpu_only
def test_a_large_mean_excuses_no_wrong_norm(modelc, tmp_path):
    model, report = norm_after_mean(tmp_path / "m.onnx", 1000), tmp_path / "report.json"
    flags = compiler_that_changes(tmp_path, "s|scale = 1 / sqrtf|scale = 1.05f / sqrtf|")
    result = modelc.call("compile", model, tmp_path / "a.mdlc", *flags, "--check-report", report)
    assert_refused(result, "kernel 1 of the policy stage (layer_norm [32, 64], from node 'n') is wrong")
    assert not (tmp_path / "a.mdlc").exists()
    kernels = json.loads(report.read_text())["kernels"]
    assert [kernel["wrong"] > 0 for kernel in kernels] == [False, True, False]
    assert [kernel["own_error"] for kernel in kernels] == pytest.approx([0, 0.05, 0], abs=1e-3)
    assert [kernel["accumulated_error"] for kernel in kernels] == pytest.approx([0, 0.05, 0.05], abs=1e-3)


@pytest.mark.cpu_only
def test_what_made_up_inputs_cannot_judge_real_ones_do(modelc, tmp_path):
    text = "(float[8,64] x) => (float[8,64] y) { d = Sub(x, two)  l = Log(d)  y = Sigmoid(l) }"
    command = "compile", small_models.from_text(tmp_path / "m.onnx", text, two=np.float32(2)), tmp_path / "a.mdlc"
    save(tmp_path / "drive.npz", {"x": np.float32(rng.uniform(4, 6, (3, 8, 64)))})
    real = "--check-inputs", tmp_path / "drive.npz"
    wrong = compiler_that_changes(tmp_path, "s|return 1 / (1 + series|return 2 / (1 + series|")

    [warning] = remarks(modelc.check(*command, *wrong))
    assert warning.startswith("warning: the self-check could not judge 512 of the 512 values of kernel 0")
    assert_refused(modelc.call(*command, *wrong, *real), "is wrong on step 0 of drive.npz")
    assert remarks(modelc.check(*command, *real)) == []


@pytest.mark.cpu_only
def test_flipped_rounding_steps_are_no_fault(modelc, tmp_path):
    layers, constants = 24, {"step": np.float32(0.04), "zero": np.int8(0)}
    nodes = "q0 = QuantizeLinear(x, step, zero)  a0 = DequantizeLinear(q0, step, zero)"
    for i in range(layers):
        constants[f"w{i}"] = np.float32(np.round(rng.normal(0, 40, (64, 64))) / 40 / 8)
        nodes += f"  c{i} = MatMul(a{i}, w{i})  q{i + 1} = QuantizeLinear(c{i}, step, zero)"
        nodes += f"  a{i + 1} = DequantizeLinear(q{i + 1}, step, zero)"
    text = f"(float[64,64] x) => (float[64,64] a{layers}) {{ {nodes} }}"
    result = modelc.check("compile", small_models.from_text(tmp_path / "m.onnx", text, **constants), tmp_path / "a")
    [note] = remarks(result)
    assert note.startswith("note: ") and "values that stand on a threshold fall the other way" in note


@pytest.mark.cpu_only
def test_weights_whose_rounding_spoils_a_spectrum_stay_float32(modelc, tmp_path):
    angles, window = 2 * np.pi * np.outer(np.arange(256), np.arange(128)) / 256, np.hanning(256)[:, None]
    nodes = "re = MatMul(x, c)  im = MatMul(x, s)  a = Mul(re, re)  b = Mul(im, im)  p = Sum(a, b, floor)  y = Log(p)"
    constants = {"c": np.float32(window * np.cos(angles)), "s": np.float32(window * np.sin(angles))}
    text = f"(float[1,256] x) => (float[1,128] y) {{ {nodes} }}"
    model = small_models.from_text(tmp_path / "m.onnx", text, floor=np.float32(1e-8), **constants)
    result = modelc.check("compile", model, tmp_path / "a.mdlc", "--precision", "fp16")
    assert "2 values kept in float32" in result.stderr
    x = np.float32(np.sin(0.4 * np.arange(256)))[None]
    want = np.log((x @ np.float64(constants["c"])) ** 2 + (x @ np.float64(constants["s"])) ** 2 + 1e-8)
    assert error_of(modelc, tmp_path / "a.mdlc", x, want) < 1e-2


@pytest.mark.cpu_only
def test_a_miss_that_float32_values_cannot_cure_names_the_layer(modelc, tmp_path):
    """Each layer doubles the error of rounded weights, which is too little to single any of them out."""
    nodes = "  ".join(f"p{i} = MatMul(a{i}, w)  a{i + 1} = Sin(p{i})" for i in range(8))
    text = f"(float[4,64] a0) => (float[4,64] a8) {{ {nodes} }}"
    model = small_models.from_text(tmp_path / "m.onnx", text, w=normal(64, 64, scale=3 / 8, dtype=np.float32))
    command = "compile", model, tmp_path / "a.mdlc", "--precision", "fp16"
    [warning] = remarks(modelc.check(*command))
    assert warning.startswith("warning: on ") and "output 'a8' is off by" in warning
    assert "The error grows most in kernel" in warning and warning.endswith("Compile with --precision fp32")
    save(tmp_path / "drive.npz", {"a0": normal(1, 4, 64, dtype=np.float32)})
    result = modelc.call(*command, "--check-inputs", tmp_path / "drive.npz")
    assert_refused(result, "half precision is not enough for this model: on step 0 of drive.npz", "--precision fp32")


@pytest.mark.cpu_only
def test_an_output_without_elements_is_checked_too(modelc, tmp_path):
    text = "(float[0,5] x, float[2] b) => (float[0,5] y, float[2] z) { y = Relu(x)  z = Neg(b) }"
    assert remarks(modelc.check("compile", small_models.from_text(tmp_path / "m.onnx", text), tmp_path / "a")) == []


def test_a_row_of_equal_values_normalises_to_zero(modelc, tmp_path):
    text = "(float[2,512] x) => (float[2,512] y) { y = LayerNormalization(x, one) }"
    model = small_models.from_text(tmp_path / "m.onnx", text, one=np.ones(512, np.float32))
    modelc.check("compile", model, tmp_path / "a.mdlc")
    rows = np.float32([[[100.1], [1234.567]]]).repeat(512, -1)
    assert np.abs(modelc.run(tmp_path / "a.mdlc", {"x": rows})["y"]).max() < 1e-6


def test_a_large_mean_before_a_norm_stays_float32(modelc, on_gpu, tmp_path):
    result = modelc.check("compile", norm_after_mean(tmp_path / "m.onnx", 300), tmp_path / "a.mdlc")
    assert (remarks(result), "1 value kept in float32" in result.stderr) == ([], True)
    x = rng.uniform(-1, 1, (32, 64))
    assert error_of(modelc, tmp_path / "a.mdlc", x, layer_norm(x @ A + 300) @ B) < 2e-3


@pytest.mark.parametrize(("first", "second"), [(1e4, 1e-3), (1e-6, 1e3)], ids=["large", "small"])
def test_values_beyond_the_range_of_halves_stay_float32(with_chains, tmp_path, first, second):
    modelc = with_chains
    a, b, x = normal(64, 64, scale=first), normal(64, 64, scale=second), rng.uniform(-1, 1, (32, 64))
    text = f"{HALVES} {{ p = MatMul(x, a)  r = Relu(p)  y = MatMul(r, b) }}"
    model = small_models.from_text(tmp_path / "m.onnx", text, a=a, b=b)
    result = modelc.check("compile", model, tmp_path / "a.mdlc")
    assert (remarks(result), "1 value kept in float32" in result.stderr) == ([], True)
    assert error_of(modelc, tmp_path / "a.mdlc", x, np.maximum(x @ a, 0) @ b) < 2e-3


def test_an_overflow_on_real_inputs_is_nan_until_the_check_has_seen_them(with_chains, tmp_path):
    modelc = with_chains
    a, b = A.copy(), B.copy()
    a[:, 3], b[3] = 16, rng.choice([-1, 1], 64) * 2.0**-16
    text = f"{HALVES} {{ p = MatMul(x, a)  r = Relu(p)  q = MatMul(r, b)  y = Sigmoid(q) }}"
    command = "compile", small_models.from_text(tmp_path / "m.onnx", text, a=a, b=b), tmp_path / "a.mdlc"
    drive = {"x": np.float32(rng.integers(0, 2, (9, 32, 64)))}
    drive["x"][1, 5] = 100  # in a step that is not due for a full check
    want = 1 / (1 + np.exp(-np.maximum(np.float64(drive["x"]) @ a, 0) @ b))

    assert "float32" not in modelc.check(*command).stderr
    got = modelc.run(tmp_path / "a.mdlc", drive)["y"]
    assert np.isnan(got[1, 5]).all() and np.isnan(got).sum() == 64
    save(tmp_path / "drive.npz", drive)
    assert "1 value kept in float32" in modelc.check(*command, "--check-inputs", tmp_path / "drive.npz").stderr
    assert relative_error(modelc.run(tmp_path / "a.mdlc", drive)["y"], want) < 2e-3


@pytest.mark.parametrize(
    ("result", "tail", "want"),
    [
        ("int64[32] y", "y = ArgMax<axis=1, keepdims=0>(q)", lambda q: q.argmax(1)),
        ("float16[32,64] y", "c = Greater(q, zero)  y = Where(c, q, zero)", lambda q: np.maximum(q, 0)),
    ],
    ids=["arg-max", "threshold"],
)
def test_values_whose_overflow_would_be_hidden_stay_float32(with_chains, tmp_path, result, tail, want):
    modelc = with_chains
    a, b, x = A.copy(), B.copy(), np.full((32, 64), 100.0)
    a[:, 3], b[3] = 16, np.arange(64) * 2.0**-14
    text = f"(float16[32,64] x) => ({result}) {{ p = MatMul(x, a)  r = Relu(p)  q = MatMul(r, b)  {tail} }}"
    model = small_models.from_text(tmp_path / "m.onnx", text, a=a, b=b, zero=np.float16(0))
    command = "compile", model, tmp_path / "a.mdlc"
    assert "would hide an overflow" in modelc.check(*command).stderr
    assert error_of(modelc, tmp_path / "a.mdlc", x, want(np.maximum(x @ a, 0) @ b)) < 2e-3
    assert "float32" not in modelc.check(*command, "--outputs", "y", "q").stderr


def test_verify_names_the_kernel_that_a_driver_builds_wrongly(modelc, target, tmp_path):
    if target != "opencl":
        pytest.skip("only for the opencl target")
    model, artifact = norm_after_mean(tmp_path / "m.onnx", 1), tmp_path / "a.mdlc"
    modelc.check("compile", model, artifact, "--device", "a device of another machine", "--dump", tmp_path)
    modelc.check("verify", artifact, "--device", "0")
    source = (tmp_path / "policy.cl").read_text()
    (tmp_path / "wrong.cl").write_text(source.replace("scale = 1 / sqrt", "scale = 1.05f / sqrt"))
    environment = {**os.environ, "LD_PRELOAD": str(mutations.build_opencl_library(tmp_path, tmp_path / "wrong.cl"))}
    result = modelc.call("verify", artifact, "--device", "0", env=environment)
    assert_refused(result, "kernel 1 of the policy stage (layer_norm [32, 64], from node 'n') is the first")


@pytest.mark.cpu_only
def test_the_report_is_of_the_caller_s_inputs_and_changes_no_byte(modelc, tmp_path):
    model = small_models.affine(tmp_path / "m.onnx")
    save(tmp_path / "drive.npz", small_models.affine_inputs(9))
    modelc.check("compile", model, tmp_path / "plain.mdlc")
    flags = "--check-inputs", tmp_path / "drive.npz", "--check-report", tmp_path / "report.txt"
    modelc.check("compile", model, tmp_path / "a.mdlc", *flags)
    header, line = (tmp_path / "report.txt").read_text().splitlines()
    assert header.split()[:5] == ["stage", "kernel", "stored", "least", "most"]
    assert line.split()[:10] == ["policy", "0", "float32", "10", "136", "0.0e+00", "0.0e+00", "6", "0", "0"]
    assert line.endswith(": twice y")
    assert (tmp_path / "a.mdlc").read_bytes() == (tmp_path / "plain.mdlc").read_bytes()


@pytest.mark.cpu_only
def test_bad_check_files_are_refused_and_nothing_is_lost(modelc, tmp_path):
    model, drive, artifact = small_models.affine(tmp_path / "m.onnx"), tmp_path / "drive.npz", tmp_path / "a.mdlc"
    inputs = small_models.affine_inputs()
    save(drive, inputs)
    save(tmp_path / "part.npz", {"x": inputs["x"]})
    save(tmp_path / "none.npz", {name: array[:0] for name, array in inputs.items()})
    before = model.read_bytes(), drive.read_bytes()
    for flags, mention in [
        (("--check-inputs", tmp_path / "absent.npz"), "absent.npz"),
        (("--check-inputs", tmp_path / "part.npz"), "missing 'b'"),
        (("--check-inputs", tmp_path / "none.npz"), "no steps"),
        (("--check-inputs", drive, "--check-report", drive), "would replace"),
        (("--check-report", model), "would replace"),
        (("--check-report", artifact), "names of their own"),
        (("--check-report", tmp_path / "absent" / "r.txt"), "r.txt"),
    ]:
        assert_refused(modelc.call("compile", model, artifact, *flags), mention)
    assert (model.read_bytes(), drive.read_bytes()) == before
    assert not artifact.exists()
