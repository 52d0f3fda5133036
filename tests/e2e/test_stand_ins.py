"""Every kind of artifact, on tiny stand-ins, against the reference."""

import dataclasses

import numpy as np
import pytest

from checks import assert_close, assert_same_bits
from model_sets import COMMA_CAMERAS, SETS

CAMERA = (320, 200)


@pytest.mark.parametrize("name", SETS)
def test_matches_the_reference_while_every_ring_wraps(modelc, tiny, compiled, tolerance, name):
    models = tiny(name)
    inputs = models.inputs(140, CAMERA)
    assert_close(models, modelc.run(compiled(models), inputs, CAMERA), models.reference(inputs, CAMERA), tolerance)


@pytest.mark.parametrize("camera", COMMA_CAMERAS, ids=str)
@pytest.mark.parametrize("name", ["driving_supercombo", "driving_stateful", "dmonitoring_model"])
def test_one_artifact_serves_both_comma_cameras(modelc, tiny, compiled, tolerance, name, camera):
    models = tiny(name)
    inputs = models.inputs(6, camera)
    assert_close(models, modelc.run(compiled(models), inputs, camera), models.reference(inputs, camera), tolerance)


@pytest.mark.parametrize("name", ["driving_supercombo", "dmonitoring_model"])
def test_runs_on_zero_matrices_as_before_calibration(modelc, tiny, compiled, tolerance, name):
    models = tiny(name)
    inputs = models.inputs(6, CAMERA)
    inputs |= {key: np.zeros_like(value) for key, value in inputs.items() if key.endswith("tfm")}
    assert_close(models, modelc.run(compiled(models), inputs, CAMERA), models.reference(inputs, CAMERA), tolerance)


@pytest.mark.parametrize("name", SETS)
def test_same_bits_on_every_run_and_thread_count(modelc, tiny, compiled, name):
    models = tiny(name)
    inputs = models.inputs(8, CAMERA)
    want = modelc.run(compiled(models), inputs, CAMERA, threads=1)
    for threads in (1, 2, 3, 7):
        assert_same_bits(modelc.run(compiled(models), inputs, CAMERA, threads), want)


@pytest.mark.parametrize("name", SETS)
def test_verifies(modelc, tiny, compiled, name):
    assert modelc.call("verify", compiled(tiny(name))).returncode == 0


def test_warp_mode_with_another_frame_skip(modelc, tiny, compiled, tolerance):
    models = dataclasses.replace(tiny("multi_policy"), frame_skip=2)
    inputs = models.inputs(60, CAMERA)
    got = modelc.run(compiled(models, "--image-history-pipeline", "warp"), inputs, CAMERA)
    assert_close(models, got, models.reference(inputs, CAMERA), tolerance)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_each_precision_meets_its_tolerance(modelc, tiny, compiled, target, precision):
    models = tiny("dmonitoring_model")
    inputs = models.inputs(4, CAMERA)
    got = modelc.run(compiled(models, "--precision", precision), inputs, CAMERA)
    # The CPU computes in float32 either way, and this file's weights are float16 already.
    assert_close(
        models, got, models.reference(inputs, CAMERA), 5e-4 if "fp32" in precision or target == "cpu" else 1e-2
    )


def test_same_options_give_the_same_file(modelc, tiny, compiled, tmp_path):
    models = tiny("driving_supercombo")
    modelc.check("compile", *models.flags(), "--output", "again.mdlc", cwd=tmp_path)
    assert (tmp_path / "again.mdlc").read_bytes() == compiled(models).read_bytes()


@pytest.mark.parametrize(
    ("name", "model_type", "skip", "policies", "roles"),
    [
        ("driving_supercombo", "supercombo", 4, [], ["model"]),
        ("supercombo", "supercombo", 1, [], ["model"]),
        ("split", "vision_policy", 4, ["policy"], ["vision", "policy"]),
        ("multi_policy", "vision_multi_policy", 4, ["on_policy", "off_policy"], ["vision", "on_policy", "off_policy"]),
        ("driving_stateful", "stateful", None, [], ["model"]),
        ("dmonitoring_model", "dmonitoring", None, [], ["model"]),
    ],
)
def test_kind_is_told_from_the_files(modelc, tiny, compiled, name, model_type, skip, policies, roles):
    description = modelc.inspect(compiled(tiny(name)))
    assert (description["model_type"], description["policy_order"]) == (model_type, policies)
    assert list(description["metadata"]) == list(description["outputs"]) == roles
    assert skip in (None, description["frame_skip"])
    assert not any(key.startswith(("state_", "next_")) for key in description["inputs"])


def test_open_slice_bounds_are_resolved(modelc, tiny, compiled):
    metadata = modelc.inspect(compiled(tiny("supercombo")))["metadata"]["model"]
    _, size = metadata["output_shapes"]["outputs"]
    assert metadata["output_slices"]["hidden_state"] == [size - 65, size - 1]
    assert metadata["input_shapes"]["features_buffer"] == [1, 99, 64]
    assert metadata["model_checkpoint"] == "stand-in/0"
