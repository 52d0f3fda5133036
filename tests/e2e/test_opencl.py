"""What only the OpenCL target has. Runs with --target opencl; some tests also need PoCL or Oclgrind."""

import functools
import re
import shutil
from ctypes import c_size_t, c_void_p

import numpy as np
import pytest

import c_api
import gpu_layers
import reference
import small_models
from checks import assert_close, assert_refused, assert_same_bits
from echo_model import CAMERA, Echo, Expected, each_step, random_inputs
from model_sets import SETS
from modelc_cli import Modelc
from test_warp import SMALL_CAMERA, awkward_matrices, noise

STORAGE = {"buffers": (), "images": ("--images",)}
MODES = pytest.mark.parametrize("mode", STORAGE.values(), ids=STORAGE)
ELSEWHERE = ("--device", "a device of another machine")  # gives source alone, within the Adreno's limits
SMALL_WARP = ("compile-warp", "--camera-resolution", "70x46", "--warp-to", "64x32")
ECHO = Echo("supercombo", 2)


@pytest.fixture(autouse=True)
def only_for_opencl(target):
    if target != "opencl":
        pytest.skip("only for the opencl target")


@pytest.fixture
def pocl(modelc):
    """The flags that choose PoCL."""
    if "Portable Computing Language" not in modelc.check("devices").stdout:
        pytest.skip("needs PoCL")
    return "--device", "portable computing"


@pytest.fixture
def oclgrind(modelc, tmp_path):
    """oclgrind(OPTION...) is modelc on Oclgrind's simulated device. Any race or bad access fails the test."""
    if not shutil.which("oclgrind"):
        pytest.skip("needs Oclgrind")
    log = tmp_path / "oclgrind.log"

    def simulated(*options):
        class Simulated(Modelc):
            def command(self, *arguments):
                device = ["--device", "oclgrind"] if arguments[0] in ("run", "verify") else []
                checks = ["--data-races", "--uniform-writes", "--check-api", "--log", str(log)]
                return ["oclgrind", *checks, *options, *super().command(*arguments), *device]

            def call(self, *arguments, **settings):
                result = super().call(*arguments, **settings)
                assert not log.exists() or log.read_text()[:3000] == ""
                return result

        return Simulated(modelc.binary, modelc.compile_flags)

    return simulated


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    return functools.cache(lambda name: gpu_layers.write(tmp_path_factory.mktemp("layers"), name))


def assert_runs_like_onnx_runtime(modelc, artifact, model, tolerance=5e-4):
    inputs, want = gpu_layers.inputs_and_outputs(model)
    got = modelc.run(artifact, inputs)
    assert list(got) == list(want)
    for name, array in want.items():
        np.testing.assert_allclose(got[name], array, rtol=0, atol=tolerance * np.abs(array).max(), err_msg=name)


def assert_echoes(modelc, artifact, layout=ECHO):
    inputs = random_inputs(layout.steps)
    assert_same_bits(modelc.run(artifact, inputs, CAMERA), reference.run(Expected(layout).step, inputs))


def in_both_modes(names, *in_ci):
    """Each name with buffers and with images. PoCL builds a stand-in for half a minute, so CI takes only some."""
    cases = {f"{name}-{label}": (name, mode) for name in names for label, mode in STORAGE.items()}
    assert set(in_ci) <= set(cases)
    marked = [pytest.param(*cases[key], id=key, marks=() if key in in_ci else pytest.mark.thorough) for key in cases]
    return pytest.mark.parametrize(("name", "mode"), marked)


@in_both_modes(SETS, "driving_supercombo-images", "dmonitoring_model-buffers")
def test_stand_ins_match_the_reference(modelc, tiny, compiled, tolerance, name, mode):
    models = tiny(name)
    inputs, artifact = models.inputs(110, CAMERA), compiled(models, *mode)
    assert_close(models, modelc.run(artifact, inputs, CAMERA), models.reference(inputs, CAMERA), tolerance)
    assert (modelc.inspect(artifact)["image_reads"] > 0) == bool(mode)


@MODES
@pytest.mark.parametrize("layout", [ECHO, Echo("split", 4, (3, 4, 5)), Echo("stateful", 2)], ids=lambda echo: echo.kind)
def test_history_is_exact(modelc, echo, compiled, layout, mode):
    assert_echoes(modelc, compiled(echo(layout), *mode), layout)


@MODES
@pytest.mark.parametrize("name", gpu_layers.NAMES)
def test_ragged_layers_and_heads(modelc, layers, tmp_path, name, mode):
    modelc.check("compile", layers(name), tmp_path / "model.mdlc", *mode)
    assert_runs_like_onnx_runtime(modelc, tmp_path / "model.mdlc", layers(name))


def test_heads_that_share_a_launch_are_one_choice_between_barriers(modelc, tmp_path):
    """As independent conditions they would have 2^20 paths, and PoCL 3 would not finish building them."""
    heads, rng = range(20), np.random.default_rng(0)
    outputs = ", ".join(f"float[1,16] y{head}" for head in heads)
    layers = " ".join(f"y{head} = MatMul(x, w{head})" for head in heads)
    weights = {f"w{head}": np.float32(rng.normal(0, 0.05, (512, 16))) for head in heads}
    model = small_models.from_text(
        tmp_path / "heads.onnx", f"(float[1,512] x) => ({outputs}) {{ {layers} }}", **weights
    )
    modelc.check("compile", model, tmp_path / "unbuilt.mdlc", *ELSEWHERE, "--dump", tmp_path / "dump")
    phases = (tmp_path / "dump/policy.cl").read_text().split("barrier(")
    assert len(phases) > 1
    for phase in phases:
        assert re.findall(r"(else )?if \(group >=", phase) == ["", *["else "] * (len(heads) - 1)]
    modelc.check("compile", model, tmp_path / "model.mdlc")
    assert_runs_like_onnx_runtime(modelc, tmp_path / "model.mdlc", model)


@in_both_modes(
    ["driving_supercombo", "dmonitoring_model", "big_driving_supercombo"],
    "dmonitoring_model-buffers",
)
def test_stand_ins_have_no_race_or_bad_access(tiny, compiled, oclgrind, tolerance, name, mode):
    models = tiny(name)
    inputs = models.inputs(1, CAMERA)
    got = oclgrind().run(compiled(models, *ELSEWHERE, *mode), inputs, CAMERA)
    assert_close(models, got, models.reference(inputs, CAMERA), tolerance)


@MODES
@pytest.mark.parametrize("name", gpu_layers.NAMES)
def test_ragged_layers_have_no_race_or_bad_access(modelc, layers, oclgrind, tmp_path, name, mode):
    modelc.check("compile", layers(name), tmp_path / "model.mdlc", "--precision", "fp16", *ELSEWHERE, *mode)
    assert_runs_like_onnx_runtime(oclgrind(), tmp_path / "model.mdlc", layers(name), 1e-2)


@pytest.mark.parametrize("limits", [("--max-wgsize", "12"), ("--local-mem-size", "1024")], ids=" ".join)
def test_limits_come_from_the_device(layers, oclgrind, tmp_path, limits):
    small = oclgrind(*limits)
    small.check("compile", layers("attention"), tmp_path / "model.mdlc")
    assert_runs_like_onnx_runtime(small, tmp_path / "model.mdlc", layers("attention"))


def test_a_device_below_the_artifact_s_needs_is_named(modelc, layers, oclgrind, tmp_path):
    modelc.check("compile", layers("heads"), "model.mdlc", *ELSEWHERE, cwd=tmp_path)
    result = oclgrind("--max-wgsize", "12").call("verify", "model.mdlc", cwd=tmp_path)
    assert_refused(result, "model.mdlc", "Oclgrind", "work-groups up to 12")


def test_another_driver_builds_from_source(modelc, layers, pocl, oclgrind, tmp_path):
    modelc.check("compile", layers("heads"), tmp_path / "model.mdlc", *pocl)
    assert re.search("binary for .*Portable Computing", modelc.check("inspect", tmp_path / "model.mdlc").stdout)
    assert_runs_like_onnx_runtime(oclgrind(), tmp_path / "model.mdlc", layers("heads"))


def test_an_artifact_for_a_device_elsewhere_is_unchecked(modelc, layers, tmp_path):
    assert "unchecked" in modelc.check("compile", layers("heads"), "model.mdlc", *ELSEWHERE, cwd=tmp_path).stderr
    assert not modelc.inspect(tmp_path / "model.mdlc")["checked"]
    assert_refused(modelc.call("verify", "model.mdlc", cwd=tmp_path), "model.mdlc", ELSEWHERE[1], "0: ")
    modelc.check("verify", "model.mdlc", "--device", "0", cwd=tmp_path)


def test_a_machine_without_a_driver_says_so(modelc, layers, tmp_path, monkeypatch):
    (tmp_path / "vendors").mkdir()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "vendors"))
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    assert re.search(r"^cpu ", listing := modelc.check("devices").stdout, re.MULTILINE) and "opencl" not in listing
    modelc.check("compile", layers("heads"), "model.mdlc", cwd=tmp_path)
    assert_refused(modelc.call("verify", "model.mdlc", cwd=tmp_path), "model.mdlc", "driver")


@pytest.mark.parametrize("flags", [("--warp-target", "cpu"), ("--target", "cpu", "--warp-target", "opencl")], ids=str)
def test_the_warp_on_another_target(modelc, echo, compiled, flags):
    artifact = compiled(echo(ECHO), *flags)
    assert {stage["target"] for stage in modelc.inspect(artifact)["stages"]} == {"cpu", "opencl"}
    assert_echoes(modelc, artifact)


def test_the_warp_on_another_device(modelc, echo, compiled, pocl, monkeypatch):
    monkeypatch.setenv("POCL_DEVICES", "pthread basic")
    artifact = compiled(echo(ECHO), "--device", "pthread", "--warp-device", "basic")
    assert re.findall(r"binary for +([a-z]+)", modelc.check("inspect", artifact).stdout) == ["basic", "pthread"]
    assert_echoes(modelc, artifact)


def test_registered_memory_gives_the_frames_that_are_there_now(library, echo, compiled):
    steps, expected = each_step(random_inputs(6)), Expected(ECHO)
    size = steps[0]["frame"].size
    ring = np.zeros(3 * size + 1, np.uint8)
    slots = ring[1:].reshape(3, size)
    with c_api.Model(library, compiled(echo(ECHO)), CAMERA) as model:
        # The third slot is registered only in part.
        model.check(library.modelc_register_memory(model.handle, c_void_p(ring.ctypes.data), c_size_t(ring.size - 9)))
        for index, values in enumerate(steps):
            road, wide = slots[index % 3], slots[(index + 1) % 3]
            road[:], wide[:] = values["frame"], values["big_frame"]
            assert_same_bits(model.step(values | {"frame": road, "big_frame": wide}), expected.step(values))
            if index == 3:
                model.check(library.modelc_unregister_memory(model.handle, c_void_p(ring.ctypes.data)))


@pytest.mark.parametrize("error", ["1.0000003f", "0.9999997f"])
def test_the_warp_is_exact_with_poor_division_and_no_subnormals(modelc, pocl, tmp_path, monkeypatch, error):
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", f"-cl-denorms-are-zero -DDIVIDE(a,b)=(a/b*{error})")
    modelc.check(*SMALL_WARP, "--output", tmp_path / "warp.mdlc", *pocl)
    rng, frame = np.random.default_rng(0), noise(SMALL_CAMERA)
    ties = np.float32(rng.integers(-3, 9, (300, 3, 3)) / 2 * [[1, 1, 9], [1, 1, 9], [0, 0, 1]])
    scaled = ties * np.float32(rng.choice([1, 0.1, 7, 1e-20, 1e-38, 1e-40, 3e-45, 1e30, 3e36], (300, 1, 1)))
    matrices = np.concatenate([awkward_matrices(SMALL_CAMERA, (64, 32)), scaled])
    got = modelc.run(tmp_path / "warp.mdlc", {"frame": np.stack([frame] * len(matrices)), "tfm": matrices})["warped"]
    for warped, matrix in zip(got, matrices):
        np.testing.assert_array_equal(warped, reference.warp_luma(frame, matrix, SMALL_CAMERA, (64, 32)), str(matrix))


def test_image_reads_are_counted_and_bounded(modelc, layers, tmp_path):
    compile_ = ("compile", layers("picture"), tmp_path / "model.mdlc", "--images", *ELSEWHERE)
    modelc.check(*compile_)
    description = modelc.inspect(tmp_path / "model.mdlc")
    reads, gated = description["image_reads"], description["gated_image_reads"]
    assert 0 < gated < reads
    modelc.check(*compile_, "--max-image-reads", reads, "--max-gated-image-reads", gated)
    assert_refused(modelc.call(*compile_, "--max-image-reads", reads - 1), f"{reads} image reads", "--max-image-reads")
    assert_refused(modelc.call(*compile_, "--max-gated-image-reads", gated - 1), f"{gated} gated image reads")


def test_the_driving_model_has_no_gated_image_read(modelc, tiny, compiled):
    assert modelc.inspect(compiled(tiny("driving_supercombo"), *ELSEWHERE, "--images"))["gated_image_reads"] == 0


def test_images_are_refused_on_another_target(modelc, layers, tmp_path):
    assert_refused(modelc.call("compile", layers("heads"), tmp_path / "m", "--target", "cpu", "--images"), "--images")


def test_tuning_is_saved_and_used_again(modelc, tmp_path):
    model, artifact = small_models.dense(tmp_path / "dense.onnx", 64), tmp_path / "model.mdlc"
    modelc.check("compile", model, artifact, "--tune")
    assert_runs_like_onnx_runtime(modelc, artifact, model)
    tuning = tmp_path / "model.mdlc.tuning"
    header, line = tuning.read_text().splitlines()
    key, choice = line.split("\t")
    assert re.fullmatch(r"threads=\d+ tile=1x\d+ slices=\d+", choice)

    tuning.write_text(f"{header}\n{key}\tthreads=many\n")
    assert "'threads=many' is no choice for" in modelc.check("compile", model, artifact).stderr

    tuning.write_text(f"{header}\r\n\r\n{key}\tthreads=64 tile=1x8 slices=8 \r\n\r\n")  # as an editor may leave it
    modelc.check("compile", model, artifact, "--dump", tmp_path / "dump")
    assert "reqd_work_group_size(64, 1, 1)" in (tmp_path / "dump" / "policy.cl").read_text()
    assert_runs_like_onnx_runtime(modelc, artifact, model)


def test_bench_reports_the_device_and_each_kernel(modelc, echo, compiled):
    report = modelc.bench(compiled(echo(ECHO)), "--steps", 3, "--profile", "--camera", "64x48")
    assert report["network_ms"]["p50"] > 0 and report["enqueue_ms"]["p50"] > 0
    assert len(report["profile"]["kernels"]) == report["kernels"]
    (device,) = report["devices"]
    assert device.split(" / ")[0] in modelc.check("devices").stdout
