"""Other instruction sets and C compilers than this machine's default."""

import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest

import c_program
import reference
import small_models
from checks import any_of, assert_close, assert_refused, assert_same_bits, installed, thorough
from echo_model import Echo, Expected, random_inputs
from test_warp import awkward_matrices, noise

pytestmark = [
    pytest.mark.cpu_only,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine"),
]

CAMERA = (320, 200)
LEVEL_FLAGS = {"x86-64": "sse2", "x86-64-v2": "sse4_2", "x86-64-v3": "avx2", "x86-64-v4": "avx512vl"}
WIDE_ECHO = Echo("split", 2, size=(76, 10))


def runs_here(cpu):
    return LEVEL_FLAGS[cpu] in Path("/proc/cpuinfo").read_text().split()


def awkward_drive():
    matrices = awkward_matrices(CAMERA, WIDE_ECHO.size)
    inputs = random_inputs(len(matrices), camera=CAMERA) | {"tfm": matrices, "big_tfm": matrices[::-1].copy()}
    with np.errstate(all="ignore"):
        return inputs, reference.run(Expected(WIDE_ECHO, camera=CAMERA).step, inputs)


@pytest.mark.parametrize(
    ("cpu", "compiler", "name"),
    [
        ("x86-64", "gcc", "dmonitoring_model"),
        thorough("x86-64-v2", "gcc", "driving_supercombo"),
        thorough("x86-64-v2", "clang", "dmonitoring_model"),
        thorough("x86-64-v3", "gcc", "big_driving_supercombo"),
        ("x86-64-v3", "clang", "driving_supercombo"),
        ("x86-64-v4", "gcc", "driving_supercombo"),
        thorough("x86-64-v4", "clang", "big_driving_supercombo"),
    ],
)
def test_stand_in(modelc, tiny, compiled, tolerance, cpu, compiler, name):
    models = tiny(name)
    artifact = compiled(models, "--cpu", cpu, "--cc", installed(compiler))
    assert modelc.inspect(artifact)["checked"] == runs_here(cpu)
    if not runs_here(cpu):
        assert_refused(modelc.call("verify", artifact), artifact, "avx")
        pytest.skip(f"compiled, but this machine cannot run {cpu}")
    inputs = models.inputs(12, CAMERA)
    assert_close(models, modelc.run(artifact, inputs, CAMERA), models.reference(inputs, CAMERA), tolerance)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("cpu", LEVEL_FLAGS)
def test_warp_and_history_are_exact(modelc, echo, compiled, cpu, compiler):
    artifact = compiled(echo(WIDE_ECHO), "--cpu", cpu, "--cc", installed(compiler))
    if not runs_here(cpu):
        pytest.skip(f"compiled, but this machine cannot run {cpu}")
    inputs, want = awkward_drive()
    assert_same_bits(modelc.run(artifact, inputs, CAMERA), want)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("cpu", ["x86-64-v2", "x86-64-v3", "x86-64-v4"])
def test_warp_with_a_border_is_exact(modelc, tmp_path, cpu, compiler):
    size, artifact = (150, 20), tmp_path / "warp.mdlc"
    flags = ("--camera-resolution", "320x200", "--warp-to", "150x20", "--cpu", cpu, "--cc", installed(compiler))
    modelc.check("compile-warp", *flags, "--output", artifact)
    if not runs_here(cpu):
        pytest.skip(f"compiled, but this machine cannot run {cpu}")
    frame, matrices = noise(CAMERA), awkward_matrices(CAMERA, size)
    want = np.stack([reference.warp_luma(frame, matrix, CAMERA, size) for matrix in matrices])
    got = modelc.run(artifact, {"frame": np.stack([frame] * len(matrices)), "tfm": matrices})
    assert_same_bits(got, {"warped": want})


def verify_on(modelc, processor, artifact):
    command = [installed("qemu-x86_64"), "-cpu", processor, *modelc.command("verify", artifact)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("cpu", "processor", "feature"),
    [
        ("x86-64-v2", "core2duo", "sse4.2"),
        ("x86-64-v3", "Nehalem", "avx2"),
        ("x86-64-v3", "max,-f16c", "f16c"),
        ("x86-64-v3", "max,-fma", "fma"),
        ("x86-64-v3", "max,-xsave", "avx2"),  # the processor has it, but the system cannot save its registers
        ("x86-64-v4", "Haswell", "avx512f"),
    ],
)
def test_missing_feature_gets_a_message(modelc, echo, compiled, cpu, processor, feature):
    artifact = compiled(echo(WIDE_ECHO), "--cpu", cpu, "--cc", installed("gcc"))
    assert_refused(verify_on(modelc, processor, artifact), artifact, feature)


@pytest.mark.parametrize(
    ("cpu", "processor", "name"),
    [("x86-64", "core2duo", "dmonitoring_model"), ("x86-64-v2", "Nehalem", "driving_supercombo")],
)
def test_level_needs_no_more_than_its_oldest_processor_has(modelc, tiny, compiled, cpu, processor, name):
    result = verify_on(modelc, processor, compiled(tiny(name), "--cpu", cpu, "--cc", installed("gcc")))
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def aarch64_program(pytestconfig, tmp_path_factory):
    """The command for run_steps.c, on an emulated processor of the kind that openpilot builds for."""
    folder = pytestconfig.option.aarch64 or pytest.skip("needs --aarch64")
    program = c_program.build(
        "aarch64-linux-gnu-gcc", folder.resolve() / "libmodelc.so", tmp_path_factory.mktemp("arm")
    )
    return ["qemu-aarch64", "-cpu", "cortex-a57", "-L", "/usr/aarch64-linux-gnu", program]


@pytest.fixture
def on_aarch64(modelc, aarch64_program):
    return lambda artifact, inputs: c_program.run(aarch64_program, artifact, modelc.inspect(artifact), inputs, CAMERA)[
        0
    ]


@pytest.mark.parametrize(
    ("name", "compiler"),
    [
        thorough("driving_supercombo", "aarch64-linux-gnu-gcc"),
        ("dmonitoring_model", "clang"),
        thorough("big_driving_supercombo", "clang"),
    ],
)
def test_stand_in_on_aarch64(on_aarch64, tiny, compiled, tolerance, name, compiler):
    models = tiny(name)
    inputs = models.inputs(6, CAMERA)
    got = on_aarch64(compiled(models, "--cpu", "aarch64", "--cc", compiler), inputs)
    assert_close(models, got, models.reference(inputs, CAMERA), tolerance)


@pytest.mark.parametrize("compiler", ["aarch64-linux-gnu-gcc", thorough("clang")])
def test_mixed_multiplies_halves_on_a_cortex_a76(modelc, aarch64_program, tiny, compiled, compiler):
    models = tiny("driving_supercombo")
    artifact = compiled(models, "--cpu", "armv8.2-a", "--precision", "mixed", "--cc", compiler)
    inputs, on_a76 = models.inputs(6, CAMERA), [str(word).replace("-a57", "-a76") for word in aarch64_program]
    got, _ = c_program.run(on_a76, artifact, modelc.inspect(artifact), inputs, CAMERA)
    assert_close(models, got, models.reference(inputs, CAMERA), 5e-3)
    on_a57 = subprocess.run([*aarch64_program, artifact, "2", "2", "6", "0"], capture_output=True, text=True)
    assert on_a57.returncode == 1 and "lacks 'asimdhp'" in on_a57.stderr


@pytest.mark.parametrize("flags", [(), ("--cc", "clang")], ids=["default", "clang"])
def test_warp_and_history_are_exact_on_aarch64(on_aarch64, echo, compiled, flags):
    inputs, want = awkward_drive()
    assert_same_bits(on_aarch64(compiled(echo(WIDE_ECHO), "--cpu", "aarch64", *flags), inputs), want)


def test_kept_artifacts_still_verify_on_aarch64(aarch64_program):
    kept = sorted((Path(__file__).parents[1] / "cli/formats").glob("*/aarch64.mdlc"))
    assert kept
    for artifact in kept:
        subprocess.run([*aarch64_program, artifact, "2", "2", "6", "0"], check=True)


def test_streams_compiled_without_their_device_verify_on_it(aarch64_program, echo, compiled):
    artifact = compiled(echo(Echo("supercombo", 2)), "--cpu", "aarch64", "--streams", "3")
    subprocess.run([*aarch64_program, artifact, "2", "2", "6", "0"], check=True)


def test_aarch64_artifact_is_unchecked_and_refused_here(modelc, echo, compiled):
    installed("aarch64-linux-gnu-gcc")
    artifact = compiled(echo(WIDE_ECHO), "--cpu", "aarch64")
    assert modelc.inspect(artifact)["checked"] is False
    assert_refused(modelc.call("verify", artifact), artifact, "aarch64", "x86-64")


def test_unknown_cpu_is_named_with_the_choices(modelc, tmp_path):
    result = modelc.call("compile", small_models.affine(tmp_path / "m.onnx"), tmp_path / "m.mdlc", "--cpu", "pentium")
    assert result.returncode in (1, 2)
    assert "pentium" in result.stderr and any_of("x86-64-v3").search(result.stderr)
