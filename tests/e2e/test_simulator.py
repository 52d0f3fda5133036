"""The GPU simulator: the forms that test_gpu_kernels.py leaves out, and that it notices faults in kernels."""

import re
import signal
import sys

import numpy as np
import pytest

import small_models
import test_gpu_kernels as kernels
from checks import assert_refused, assert_same_bits, installed
from echo_model import CAMERA, Echo, random_inputs
from test_gpu_kernels import simulated

pytestmark = pytest.mark.cpu_only

PLANTER = """#!{python}
import os, pathlib, re, sys
for path in (pathlib.Path(word) for word in sys.argv if word.endswith(".cpp")):
    text, count = re.subn({pattern!r}, {replacement!r}, path.read_text())
    assert count > 0, "nothing was planted"
    path.write_text(text)
os.execvp("gcc", ["gcc", *sys.argv[1:]])
"""


def planting(folder, pattern, replacement):
    """The flags for a compiler that first changes the source."""
    compiler = folder / "cc"
    compiler.write_text(PLANTER.format(python=sys.executable, pattern=pattern, replacement=replacement))
    compiler.chmod(0o755)
    return "--cc", compiler


def products_of_halves(g):
    """A folded norm, attention, and a product with more chunks than shared memory holds."""
    tokens = g.linear(g.layer_norm(g.linear(g.input(37, 8), 8, 40), 40), 40, 24)
    scores = g.node("Mul", g.node("MatMul", tokens, g.node("Transpose", tokens)), g.constant(np.float32(0.02)))
    g.outputs.append(g.node("MatMul", g.node("Softmax", scores), tokens))
    g.outputs.append(g.linear(g.node("Relu", g.linear(g.input(50, 8), 8, 3000)), 3000, 70))


def one_product(g):
    g.outputs.append(g.linear(g.input(20, 32), 32, 32))


def one_large_product(g):
    g.outputs.append(g.linear(g.layer_norm(g.linear(g.input(130, 8), 8, 520), 520), 520, 1000))


@pytest.mark.parametrize(
    ("architecture", "forms"),
    [("sm_72", [r"HalfTile<\d+, \d+>", "row.softmax"]), ("sm_87", [r"HalfTile<\d+, \d+, \d>", "RunningSoftmax"])],
    ids=["sm_72", "sm_87"],
)
def test_products_of_halves_on(modelc, tmp_path, architecture, forms):
    kernels.assert_matches_onnx_runtime(
        modelc, tmp_path, kernels.build(products_of_halves), "fp16", *simulated(architecture)
    )
    kernels.assert_kernels_use(tmp_path, forms)


def test_expansions_with_wide_halos(modelc, tmp_path):
    """Hopper leaves them apart."""
    layers = kernels.build(kernels.expansions)
    kernels.assert_matches_onnx_runtime(modelc, tmp_path, layers, "fp16", *simulated("sm_87"))
    assert (tmp_path / "policy.plan").read_text().count("expansion:") == 3


def test_clang_builds_it_too(modelc, tmp_path):
    installed("clang")
    flags = *simulated("sm_90"), "--cc", "clang"
    kernels.assert_matches_onnx_runtime(modelc, tmp_path, kernels.build(one_product), "fp16", *flags)


def test_warpgroups_without_wgmma(modelc, tmp_path):
    """As a later GPU runs them, from the PTX."""
    flags = *simulated("sm_90"), *planting(tmp_path, "#define HAS_WGMMA", "")
    kernels.assert_matches_onnx_runtime(modelc, tmp_path, kernels.build(one_large_product), "fp16", *flags)
    kernels.assert_kernels_use(tmp_path, ["WarpgroupTile"])


def test_warp_and_history_are_exact_and_the_artifact_says_what_it_is(modelc, echo, compiled):
    layout = Echo("supercombo", 2)
    artifact, inputs = compiled(echo(layout), *simulated("sm_87")), random_inputs(layout.steps)
    assert_same_bits(modelc.run(artifact, inputs, CAMERA), echo(layout).reference(inputs, CAMERA))
    description = modelc.inspect(artifact)
    assert description["checked"]
    assert {(stage["target"], stage["simulates"]) for stage in description["stages"]} == {("cpu", "sm_87")}
    assert re.search("simulates +sm_87", modelc.check("inspect", artifact).stdout)


def compile_with_fault(modelc, folder, pattern, replacement, target=None, case=one_product):
    model = kernels.build(case, is_slow=True).save(folder / "model.onnx")
    flags = "--precision", "fp16", *(target or simulated("sm_87")), *planting(folder, pattern, replacement)
    return modelc.call("compile", model, folder / "model.mdlc", *flags, cwd=folder)


def test_the_model_for_faults_passes_without_one(modelc, tmp_path):
    result = compile_with_fault(modelc, tmp_path, r"(tile\.write<)", r"\1")
    assert result.returncode == 0, result.stderr


WRONG_RESULTS = {
    "missing barrier": (r"(tile\.write<.*\s+)__syncthreads\(\);", r"\1"),
    "missing wait for copies": (r"wait_for_copies<\d[^>]*>\(\);", "__syncthreads();"),
    "wrong lane layout": (r"(mma\(this->sums\[i\]\[j\], a0), a1, a2", r"\1, a2, a1"),
}
STOPS = {
    "never comes": (r"(tile\.write<.*\s+)(__syncthreads\(\);)", r"\1 if (thread > 0) \2"),
    "misaligned": (r"(partials = \(f32\*\)\(shared \+ \d+\));", r"\1 + 1;"),
}


@pytest.mark.parametrize("fault", WRONG_RESULTS)
def test_the_self_check_fails_on_a_planted(modelc, tmp_path, fault):
    assert_refused(compile_with_fault(modelc, tmp_path, *WRONG_RESULTS[fault]), "self-check failed")


def two_products(g):
    g.outputs.append(g.linear(g.node("Relu", g.linear(g.input(20, 64), 64, 96)), 96, 32))


def one_expansion(g):
    g.outputs.append(g.conv(g.node("Sigmoid", g.conv(g.input(1, 16, 9, 9), 16, 32, 1)), 32, 32, 3, groups=32))


def one_long_product(g):
    g.outputs.append(g.linear(g.layer_norm(g.linear(g.input(128, 8), 8, 512), 512), 512, 4096))


def one_attention(g):
    scores = g.node("MatMul", g.input(20, 16, deviation=0.5), g.input(16, 150))
    g.outputs.append(g.node("MatMul", g.node("Softmax", scores), g.input(150, 16)))


FAULTS_IN_GROUPS = {
    "a chain's lost activation": (two_products, r"(store\(left1 \+ \(.*, )v\d+\);", r"\1sums);", "20x64x96, matmul"),
    "no wait for weights": (two_products, r"wait_for_bulk_copies\(\);", "", "20x64x96, matmul"),
    "padding that is not zero": (
        one_expansion,
        r"zero_unless\(\(u32\)",
        "zero_unless(true || (u32)",
        "81x16x32, grouped",
    ),
    "slices of keys on different scales": (one_attention, r"weight\(top\[i\], highest\) \* quick", "quick", "softmax"),
}


@pytest.mark.parametrize("fault", FAULTS_IN_GROUPS)
def test_the_self_check_sees_into_a_group_with(modelc, tmp_path, fault):
    case, pattern, replacement, kernel = FAULTS_IN_GROUPS[fault]
    model = kernels.build(case).save(tmp_path / "model.onnx")
    flags = "--precision", "fp16", *simulated("sm_90"), *planting(tmp_path, pattern, replacement)
    assert_refused(modelc.call("compile", model, tmp_path / "a.mdlc", *flags), "self-check failed", kernel)


FAULTS_IN_A_RING = {
    "a stage that is released while it is multiplied": (
        r"ring\.release\(1\);",
        "ring.release(0);",
        "never comes|self-check failed",
    ),
    "a loader that does not wait": (r"if \(count >= Stages\) wait_at\(.*;", "", "more threads arrive|a phase ahead"),
    "a block that ends early": (r"return ring\.stop_loading\(\);", "return;", "its block has ended"),
    "rows that change places": (r"\[lower \* 2 \+", "[2 - lower * 2 +", "self-check failed"),
}


@pytest.mark.parametrize("fault", FAULTS_IN_A_RING)
def test_a_ring_is_refused_with(modelc, tmp_path, fault):
    pattern, replacement, cause = FAULTS_IN_A_RING[fault]
    result = compile_with_fault(modelc, tmp_path, pattern, replacement, simulated("sm_90"), kernels.batched_ring)
    assert result.returncode != 0 and re.search(cause, result.stderr), result.stderr


def test_a_chunk_of_weights_must_be_waited_for(modelc, tmp_path):
    wait = r"wait_for_chunk_copy<\d+>\(chunk\);"
    result = compile_with_fault(modelc, tmp_path, wait, "", simulated("sm_90"), one_long_product)
    assert_refused(result, "a bulk copy has no barrier", status=-signal.SIGABRT)


@pytest.mark.parametrize("cause", STOPS)
def test_what_would_stop_a_gpu_is_named(modelc, tmp_path, cause):
    result = compile_with_fault(modelc, tmp_path, *STOPS[cause])
    assert_refused(result, re.compile(rf"launch_\d+, block \d+, thread \d+: .*{cause}"), status=-signal.SIGABRT)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--simulate",), "does not apply to --target cpu"),
        ((*simulated("sm_87"), "--tune"), "a GPU's times"),
        ((*simulated("sm_87"), "--max-step-ms", 50), "a GPU's times"),
    ],
)
def test_refused_with(modelc, tmp_path, flags, cause):
    result = modelc.call("compile", small_models.affine(tmp_path / "model.onnx"), tmp_path / "model.mdlc", *flags)
    assert_refused(result, "--simulate", cause)
