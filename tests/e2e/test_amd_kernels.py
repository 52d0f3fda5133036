"""AMD's kernels: built by clang for each architecture, and run on the simulator."""

import math
import os
import re

import numpy as np
import pytest

import c_api
import small_models
import test_gpu_kernels as kernels
import test_warp
from amd_counts import CARDS, count_code, llvm, manifest_of, section_of
from checks import assert_close, assert_refused, assert_same_bits, thorough
from echo_model import CAMERA, Echo, random_inputs
from fake_amd import NO_CARD, skip_without_clang
from small_models import from_text
from test_simulator import compile_with_fault, products_of_halves

pytestmark = pytest.mark.cpu_only

ON_HOST = "--target", "amd", "--amd-arch", "host"


def code_for(modelc, model, architecture, precision="fp16"):
    skip_without_clang()
    artifact = model.with_suffix(".mdlc")
    flags = "--target", "amd", "--amd-arch", architecture, "--precision", precision
    assert "is unchecked" in modelc.check("compile", model, artifact, *flags, env=os.environ | NO_CARD).stderr
    stage = manifest_of(artifact)["stages"][-1]
    assert (stage["target"], stage["architecture"]) == ("amd", architecture)
    return section_of(artifact, stage["code_section"])


def block_of_the_big_model(g):
    """Its widest tiles, on a quarter of its terms."""
    tokens = g.linear(g.input(128, 8), 8, 256)
    g.outputs.append(g.linear(g.node("Gelu", g.linear(g.layer_norm(tokens, 256), 256, 4096)), 4096, 256))
    g.outputs.append(g.node("MatMul", g.node("Softmax", g.node("MatMul", tokens, g.node("Transpose", tokens))), tokens))
    g.outputs.append(g.conv(g.input(1, 32, 16, 32), 32, 32, 7, groups=32))


@pytest.mark.parametrize("architecture", CARDS)
def test_builds_without_spills_and_loads_while_it_multiplies(modelc, tmp_path, architecture):
    model = kernels.build(block_of_the_big_model).save(tmp_path / "model.onnx")
    counts = count_code(code_for(modelc, model, architecture))
    assert counts.spills == 0
    assert len(counts.chunk_loops) >= 2 and all(2 * in_flight >= loads for in_flight, loads in counts.chunk_loops)


def test_a_product_in_float32_does_not_spill(modelc, tmp_path):
    layers = kernels.Layers()
    layers.outputs.append(layers.linear(layers.input(300, 200), 200, 4096))
    assert count_code(code_for(modelc, layers.save(tmp_path / "model.onnx"), "gfx1200", "fp32")).spills == 0


def test_a_depthwise_convolution_may_end_in_bytes(modelc, tmp_path):
    text = """(float[1,8,6,6] x) => (bool[1,6,6,8] y) {
        c = Conv<group=8, pads=[1,1,1,1]>(x, w)  t = Transpose<perm=[0,2,3,1]>(c)  y = Greater(t, zero)
    }"""
    model = from_text(tmp_path / "model.onnx", text, w=np.ones((8, 1, 3, 3), np.float32), zero=np.float32(0))
    assert count_code(code_for(modelc, model, "gfx1200")).spills == 0


def two_rows(g):
    g.outputs.append(g.linear(g.input(2, 256), 256, 1024))


def test_every_lane_takes_part_in_a_product_of_two_rows(modelc, tmp_path):
    """Only two lanes of each 16 store its sums, and clang is apt to move the WMMAs into that branch."""
    model = kernels.build(two_rows).save(tmp_path / "model.onnx")
    code = code_for(modelc, model, "gfx1200")
    assert code == code_for(modelc, model, "gfx1200")
    events = re.findall(r"v_wmma|saveexec|v_cmpx|s_or_b32 exec_lo", llvm("objdump", "-d", code))
    assert "v_wmma" in events and not re.search("(saveexec|v_cmpx) v_wmma", " ".join(events))


@pytest.mark.parametrize("name", ["big_driving_supercombo", thorough("driving_stateful"), "dmonitoring_model"])
def test_stand_ins_match_the_reference(modelc, tiny, compiled, name):
    models = tiny(name)
    inputs = models.inputs(3, CAMERA)
    got = modelc.run(compiled(models, *ON_HOST), inputs, CAMERA)
    assert_close(models, got, models.reference(inputs, CAMERA), 1e-2)


def test_history_and_warp_are_exact(modelc, library, echo, compiled):
    layout = Echo("supercombo", 2, size=test_warp.RAGGED.size)
    artifact, inputs = compiled(echo(layout), *ON_HOST), random_inputs(layout.steps)
    assert_same_bits(modelc.run(artifact, inputs, CAMERA), echo(layout).reference(inputs, CAMERA))
    assert {(stage["target"], stage["simulates"]) for stage in modelc.inspect(artifact)["stages"]} == {
        ("cpu", "gfx1200")
    }
    camera = test_warp.SMALL_CAMERA
    frames = test_warp.noise(camera, 1), test_warp.noise(camera, 2)
    with c_api.Model(library, artifact, camera) as model:
        test_warp.assert_driving_warps(model, layout, frames, frames, test_warp.awkward_matrices(camera, layout.size))


def ragged_products(g):
    """With an even and an odd number of chunks."""
    products_of_halves(g)
    g.outputs.append(g.linear(g.layer_norm(g.linear(g.input(14, 8), 8, 1100), 1100), 1100, 12))


@pytest.mark.parametrize("architecture", ["gfx1200", "gfx1100"])
def test_ragged_products_in_the_layout_of(modelc, tmp_path, architecture):
    flags = "--target", "amd", "--amd-arch", architecture, "--simulate"
    kernels.assert_matches_onnx_runtime(modelc, tmp_path, kernels.build(ragged_products), "fp16", *flags)
    kernels.assert_kernels_use(
        tmp_path, [r"HalfTile<\d+, \d+, \d>", "row.softmax", r"pair < \d*[468];", r"pair < \d*[357];"]
    )


def test_the_self_check_fails_on_a_wrong_layout_of_sums(modelc, tmp_path):
    assert_refused(compile_with_fault(modelc, tmp_path, r"to \+ 8 \* half", "to + 8 - 8 * half", ON_HOST), "self-check")


FUNCTIONS = {
    name: getattr(np, re.sub(r"^a(?=sin|cos|tan)", "arc", name.lower()))
    for name in (
        "Exp",
        "Log",
        "Sin",
        "Cos",
        "Tan",
        "Asin",
        "Acos",
        "Atan",
        "Sinh",
        "Cosh",
        "Tanh",
        "Asinh",
        "Acosh",
        "Atanh",
    )
} | {"Erf": np.vectorize(math.erf), "Pow": np.power, "Mod": np.fmod}


def test_its_own_maths_functions(modelc, tmp_path):
    """AMD's library of them comes only with ROCm."""
    rng, special = np.random.default_rng(0), [0, 1, -1, 2, -3, 0.5, np.inf, -np.inf, np.nan, 1e-30, 88, 1e20, -3e38]
    pairs = np.reshape(np.meshgrid(special, special), (2, -1))
    x, y = np.concatenate([pairs, rng.normal(0, 1, (2, 800)) * 10 ** rng.uniform(-3, 2, (2, 800))], 1)
    kinds = {"float": (np.float32, 1e-6), "double": (np.float64, 1e-13)}
    inputs = {
        f"{name}_{kind}": dtype(values) for kind, (dtype, _) in kinds.items() for name, values in (("x", x), ("y", y))
    }
    calls = {"Pow": "Pow(x_{0}, y_{0})", "Mod": "Mod<fmod=1>(x_{0}, y_{0})"}
    cases = [(name, kind) for name in FUNCTIONS for kind in kinds]
    text = "({}) => ({}) {{ {} }}".format(
        ", ".join(f"{name[2:]}[{x.size}] {name}" for name in inputs),
        ", ".join(f"{kind}[{x.size}] {name}_{kind}" for name, kind in cases),
        "  ".join(f"{name}_{kind} = {calls.get(name, name + '(x_{0})').format(kind)}" for name, kind in cases),
    )
    model = small_models.from_text(tmp_path / "model.onnx", text)
    code_for(modelc, model, "gfx1200")
    modelc.check("compile", model, tmp_path / "host.mdlc", *ON_HOST)
    got = modelc.run(tmp_path / "host.mdlc", {name: values[None] for name, values in inputs.items()})
    for name, kind in cases:
        (dtype, tolerance), operands = kinds[kind], "xy" if name in calls else "x"
        with np.errstate(all="ignore"):
            want = dtype(FUNCTIONS[name](*(np.float64(inputs[f"{each}_{kind}"]) for each in operands)))
        tiny = np.finfo(dtype).tiny
        np.testing.assert_allclose(got[f"{name}_{kind}"][0], want, tolerance, tiny, err_msg=f"{name} of {kind}")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "no AMD card was found, on USB or through the kernel's driver. Give --amd-arch"),
        (("--amd-arch", "gfx1030"), "takes gfx1200, gfx1201, gfx1100, or host"),
        (("--amd-arch", "gfx1200", "--amd-clang", "gcc"), "needs clang 19 or later, and 'gcc' is not one"),
        (("--amd-arch", "host", "--tune"), "a GPU's times"),
    ],
)
def test_refused_with(modelc, tmp_path, flags, cause):
    files = small_models.affine(tmp_path / "model.onnx"), tmp_path / "model.mdlc"
    assert_refused(modelc.call("compile", *files, "--target", "amd", *flags, env=os.environ | NO_CARD), cause)
