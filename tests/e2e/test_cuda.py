"""What only the CUDA target has. Compiling needs NVRTC, which CI must have; running needs a GPU and --target cuda."""

import contextlib
import ctypes
import mmap
import os
import re
import sysconfig
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import pytest

import c_api
import small_models
import test_gpu_kernels as kernels
from c_api import ApiError, Model
from checks import assert_close, assert_refused, assert_same_bits
from compare import relative_error
from echo_model import CAMERA, Echo, each_step, random_inputs

LAYOUT = Echo("supercombo", 2)
NVRTC_FROM_PYPI = Path(sysconfig.get_path("purelib"), "nvidia", "cuda_nvrtc", "lib")


@pytest.fixture(autouse=True)
def nvrtc_from_pypi(monkeypatch):
    """`tools/setup.sh cuda` installs releases 11 and 12, which also have sm_72."""
    monkeypatch.setenv(
        "LD_LIBRARY_PATH", os.pathsep.join(filter(None, (os.getenv("LD_LIBRARY_PATH"), str(NVRTC_FROM_PYPI))))
    )


@pytest.fixture
def gpu(target):
    """The driver, with the first GPU's primary context current."""
    if target != "cuda":
        pytest.skip("needs an NVIDIA GPU: tools/gpu_check.py runs it")
    driver, context = ctypes.CDLL("libcuda.so.1"), c_void_p()
    assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    return driver


@contextlib.contextmanager
def allocated(gpu, size):
    address = c_uint64()
    assert gpu.cuMemAlloc_v2(byref(address), c_size_t(size)) == 0
    try:
        yield address
    finally:
        gpu.cuMemFree_v2(address)


def try_compile_for(modelc, architecture, *arguments):
    result = modelc.call("compile", *arguments, "--target", "cuda", "--cuda-arch", architecture)
    if not os.getenv("CI") and ("needs NVRTC" in result.stderr or "NVRTC cannot build for" in result.stderr):
        pytest.skip(result.stderr.strip())
    return result


def compile_for(modelc, architecture, *arguments):
    result = try_compile_for(modelc, architecture, *arguments)
    assert result.returncode == 0, result.stderr
    return result


def every_template(g):
    x = g.conv(g.conv(g.conv(g.input(1, 3, 15, 23), 3, 16, 3), 16, 16, 3, groups=16), 16, 16, 7, groups=16)
    g.outputs.append(g.linear(g.node("Flatten", g.node("GlobalAveragePool", x)), 16, 5))
    tokens = g.linear(g.layer_norm(g.linear(g.input(20, 8), 8, 32), 32), 32, 32)
    scores = g.node("Softmax", g.node("MatMul", tokens, g.node("Transpose", tokens)))
    g.outputs.append(g.node("CumSum", g.node("MatMul", scores, tokens), g.constant(np.int64(1))))
    g.outputs.append(g.linear(g.layer_norm(g.input(128, 2048), 2048), 2048, 1024))
    g.outputs.append(g.linear(g.layer_norm(g.linear(g.input(128, 8), 8, 512), 512), 512, 1024))
    many_rows = g.layer_norm(g.linear(g.node("Relu", g.linear(g.input(8192, 8), 8, 512)), 512, 512), 512)
    g.outputs.append(many_rows)


@pytest.fixture(scope="module")
def all_templates(tmp_path_factory):
    return kernels.build(every_template).save(tmp_path_factory.mktemp("templates") / "model.onnx")


@pytest.mark.parametrize("architecture", ["sm_72", "sm_87", "sm_89", "sm_90"])
def test_kernels_compile_for(modelc, all_templates, tmp_path, architecture):
    artifact = tmp_path / "model.mdlc"
    compile_for(modelc, architecture, all_templates, artifact, "--precision", "fp16")
    assert modelc.inspect(artifact)["stages"][0]["architecture"] == architecture
    assert re.fullmatch(r"1\d\.\d", modelc.inspect(artifact)["stages"][0]["nvrtc"])
    code = artifact.read_bytes()
    assert f".target {architecture}\n".encode() in code
    assert (b"wmma.mma" if architecture == "sm_72" else b"mma.sync.aligned.m16n8k16") in code
    assert (b"griddepcontrol" in code) == (architecture == "sm_90")
    assert b"wgmma.mma_async" not in code, "later GPUs could not run that PTX"
    assert (b"cp.async.bulk.tensor" in code) == (architecture == "sm_90")
    assert modelc.inspect(artifact)["format_version"] == (4 if architecture == "sm_90" else 1)


@pytest.mark.parametrize(("architecture", "precision"), [("sm_72", "fp16"), ("sm_87", "fp16"), ("sm_90", "fp32")])
def test_kernels_compile_with_nvrtc_11(modelc, all_templates, tmp_path, architecture, precision):
    artifact = tmp_path / "model.mdlc"
    compile_for(modelc, architecture, all_templates, artifact, "--precision", precision, "--nvrtc", "11")
    assert modelc.inspect(artifact)["stages"][0]["nvrtc"].startswith("11.")


def test_nvrtc_11_is_refused_for_wgmma(modelc, tmp_path):
    model, artifact = kernels.build(kernels.batched_ring, True).save(tmp_path / "model.onnx"), tmp_path / "model.mdlc"
    result = try_compile_for(modelc, "sm_90", model, artifact, "--precision", "fp16", "--nvrtc", "11")
    assert_refused(result, "NVRTC 11 lacks", "CUDA 12 or later")


def test_a_later_desktop_card_copies_weights_without_a_call(modelc, all_templates, tmp_path):
    artifact = tmp_path / "model.mdlc"
    compile_for(modelc, "sm_120", all_templates, artifact, "--precision", "fp16")
    code = artifact.read_bytes()
    assert b"cp.async.bulk.shared" in code and b"__cuda_syscall" not in code


def test_an_artifact_of_format_4_still_runs(modelc, target):
    """Never make it again. Its product is a ring in pairs, and ONNX Runtime gave the expected output."""
    kept = Path(__file__).parents[1] / "cli/formats/4"
    assert modelc.inspect(kept / "sm_90.mdlc")["format_version"] == 4
    result = modelc.call("verify", kept / "sm_90.mdlc")
    if target != "cuda" or "compiled for sm_90" in result.stderr:
        assert result.returncode == 0 or re.search("NVIDIA driver|compiled for sm_90", result.stderr), result.stderr
        return
    assert result.returncode == 0, result.stderr
    with np.load(kept / "inputs.npz") as inputs, np.load(kept / "expected.npz") as expected:
        assert relative_error(modelc.run(kept / "sm_90.mdlc", dict(inputs))["y"], expected["y"]) < 1e-2


def test_without_a_gpu_the_artifact_is_unchecked_and_running_it_says_why(modelc, echo, tmp_path):
    if "cuda" in modelc.check("devices").stdout.split():
        pytest.skip("this machine has an NVIDIA GPU")
    artifact, flags = tmp_path / "model.mdlc", echo(LAYOUT).flags()
    assert_refused(modelc.call("compile", *flags, "--output", artifact, "--target", "cuda"), "NVIDIA", "--cuda-arch")
    assert "is unchecked" in compile_for(modelc, "sm_87", *flags, "--output", artifact).stderr
    assert modelc.inspect(artifact)["checked"] is False
    assert_refused(modelc.call("verify", artifact), artifact, "NVIDIA driver")


@pytest.mark.parametrize(("name", "cause"), [("orin", "like sm_87"), ("sm_61", "no tensor cores")])
def test_wrong_architecture_is_refused(modelc, tmp_path, name, cause):
    model = small_models.affine(tmp_path / "model.onnx")
    assert_refused(modelc.call("compile", model, tmp_path / "out", "--target", "cuda", "--cuda-arch", name), cause)


@pytest.mark.parametrize("architecture", ["sm_72", "sm_75", "sm_87", "sm_89"])
@pytest.mark.parametrize("name", ["driving_supercombo", "big_driving_supercombo"])
def test_earlier_architectures_run_from_their_ptx(gpu, modelc, tiny, tolerance, tmp_path, name, architecture):
    models, artifact = tiny(name), tmp_path / "model.mdlc"
    if "is unchecked" in compile_for(modelc, architecture, *models.flags(), "--output", artifact).stderr:
        pytest.skip("this GPU is earlier still")
    modelc.check("verify", artifact)
    inputs = models.inputs(5, CAMERA)
    assert_close(models, modelc.run(artifact, inputs, CAMERA), models.reference(inputs, CAMERA), tolerance)


def test_wrong_gpu_is_named(gpu, modelc, echo, compiled, tmp_path):
    assert_refused(modelc.call("verify", compiled(echo(LAYOUT)), "--device", "absent"), "no CUDA device 'absent'")
    artifact = tmp_path / "model.mdlc"
    if "is unchecked" not in compile_for(modelc, "sm_120", small_models.affine(tmp_path / "m.onnx"), artifact).stderr:
        pytest.skip("this GPU can run it")
    assert_refused(modelc.call("verify", artifact), "compiled for sm_120", "--cuda-arch")


def test_alone_too_little_memory_is_named(gpu, library, modelc, tmp_path):
    if "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("fills the GPU's memory, so it cannot run beside other tests")
    artifact, free, total = tmp_path / "model.mdlc", c_size_t(), c_size_t()
    modelc.check("compile", small_models.dense(tmp_path / "model.onnx", 4096), artifact)
    assert gpu.cuMemGetInfo_v2(byref(free), byref(total)) == 0
    needed = "too little memory: (65|67) MiB"  # from sm_90 on, weights have the padding of shared memory
    with allocated(gpu, free.value - (48 << 20)), pytest.raises(ApiError, match=needed):
        Model(library, artifact)


def test_warp_on_the_cpu_gives_the_same_bits(gpu, modelc, tiny, compiled):
    models = tiny("driving_supercombo")
    inputs = models.inputs(9, CAMERA)
    on_cpu = compiled(models, "--warp-target", "cpu")
    assert [stage["target"] for stage in modelc.inspect(on_cpu)["stages"]] == ["cpu", "cuda"]
    assert_same_bits(modelc.run(on_cpu, inputs, CAMERA), modelc.run(compiled(models), inputs, CAMERA))


@pytest.mark.parametrize(("warp", "networks"), [("opencl", "cuda"), ("cuda", "opencl")])
def test_cuda_and_opencl_share_a_step(gpu, modelc, echo, compiled, warp, networks):
    if not any(line.startswith("opencl") for line in modelc.check("devices").stdout.splitlines()):
        pytest.skip("needs an OpenCL device")
    artifact, inputs = compiled(echo(LAYOUT), "--warp-target", warp, "--target", networks), random_inputs(LAYOUT.steps)
    assert [stage["target"] for stage in modelc.inspect(artifact)["stages"]] == [warp, networks]
    assert_same_bits(modelc.run(artifact, inputs, CAMERA), echo(LAYOUT).reference(inputs, CAMERA))


@pytest.mark.parametrize("part", [slice(None, 4096), slice(4096, None)], ids=["start", "end"])
def test_frame_that_is_only_partly_registered_is_copied(gpu, library, echo, compiled, part):
    (step,) = each_step(random_inputs(1))
    ring = np.frombuffer(mmap.mmap(-1, 8192), np.uint8)
    frame = ring[: step["frame"].size]
    frame[:] = step["frame"]
    with Model(library, compiled(echo(LAYOUT)), CAMERA) as model:
        model.warp(step)
        want = model.warped
        model.reset()
        model.check(model.call("register_memory", c_void_p(ring[part].ctypes.data), c_size_t(ring[part].size)))
        model.warp(step | {"frame": frame})
        np.testing.assert_array_equal(model.warped, want)


def test_registered_frames_and_frames_on_the_gpu_give_the_same_warp(gpu, library, echo, compiled):
    steps = list(each_step(random_inputs(3)))
    size = steps[0]["frame"].nbytes
    ring = np.zeros(size + 1, np.uint8)[1:]
    with Model(library, compiled(echo(LAYOUT)), CAMERA) as model, allocated(gpu, size) as on_gpu:
        model.check(model.call("register_memory", c_void_p(ring.ctypes.data), c_size_t(size)))
        for step in steps:
            model.warp(step)
            want = model.warped
            model.reset()
            ring[:] = step["frame"]
            frames, count = model.frame_arguments({**step, "frame": ring})
            assert gpu.cuMemcpyHtoD_v2(on_gpu, c_void_p(frames[1].data), c_size_t(size)) == gpu.cuCtxSynchronize() == 0
            frames[1].data, frames[1].on_gpu = on_gpu.value, 1
            model.check(model.call("warp", frames, count))
            np.testing.assert_array_equal(model.warped, want)
        frames[1].data = steps[0]["frame"].ctypes.data
        assert model.call("warp", frames, count) == c_api.INVALID_ARGUMENT
        model.check(model.call("unregister_memory", c_void_p(ring.ctypes.data)))


@pytest.mark.parametrize("rows", [1, 5000], ids=["small", "large"])
def test_arrays_may_be_on_the_gpu_or_on_the_host(gpu, library, modelc, tmp_path, rows):
    text = f"(float[{rows},512] x) => (float[{rows},512] y) {{ y = Neg(x) }}"
    modelc.check("compile", small_models.from_text(tmp_path / "m.onnx", text), tmp_path / "m.mdlc")
    x = np.random.default_rng(0).normal(size=(rows, 512)).astype(np.float32)
    with Model(library, tmp_path / "m.mdlc") as model, allocated(gpu, x.nbytes) as memory:
        np.testing.assert_array_equal(model.policy({"x": x})["y"], -x)
        y, on_gpu = np.empty_like(x), (byref(c_api.Memory(memory.value, x.nbytes)), 1)
        model.check(model.call("policy", *c_api.memories([x]), *on_gpu))
        model.check(model.call("policy", *on_gpu, *c_api.memories([y])))
        np.testing.assert_array_equal(y, x)
        past_the_end = byref(c_api.Memory(memory.value + 16, x.nbytes)), 1
        with pytest.raises(ApiError, match="its allocation ends"):
            model.check(model.call("policy", *past_the_end, *on_gpu))


def test_later_compiles_follow_the_tuning_file(gpu, modelc, tmp_path):
    model, artifact = small_models.dense(tmp_path / "model.onnx", 512), tmp_path / "model.mdlc"
    modelc.check("compile", model, artifact, "--tune")
    tuned, file = artifact.read_bytes(), Path(f"{artifact}.tuning")
    modelc.check("compile", model, artifact)
    assert artifact.read_bytes() == tuned
    header, line = file.read_text().splitlines()
    key, choice = line.split("\t")
    other = "16x16 warps 1x1 splits 1" if choice.startswith("16x8 ") else "16x8 warps 1x1 splits 1"
    file.write_text(f"{header}\n{key}\t{other}\n")
    modelc.check("compile", model, artifact)
    assert artifact.read_bytes() != tuned
