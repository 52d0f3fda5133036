"""libmodelc as a caller sees it."""

import json
import mmap
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import c_api
import c_program
import reference
from c_api import ApiError, Model
from checks import assert_same_bits
from echo_model import CAMERA, Echo, Expected, each_step, random_inputs
from modelc_cli import ModelcError

LAYOUT = Echo("supercombo", 2)


@pytest.fixture
def artifact(echo, compiled):
    return compiled(echo(LAYOUT))


@pytest.fixture
def model(library, artifact):
    with Model(library, artifact, CAMERA) as opened:
        yield opened


def test_exports_the_headers_functions_and_nothing_else(library_path):
    header = (Path(__file__).parents[2] / "include/modelc/modelc.h").read_text()
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library_path], text=True)
    assert {line.split()[-1] for line in listing.splitlines()} == set(re.findall(r"^\w.* (modelc_\w+)\(", header, re.M))


def test_describes_inputs_and_outputs(modelc, model, artifact):
    shapes = {name: (info.empty().shape, bool(info.optional)) for name, info in model.inputs.items()}
    assert shapes == {"desire": ((8,), False), "traffic_convention": ((1, 2), False), "prev_feat": ((1, 12), True)}
    output = model.outputs["model"]
    slices = {s.name.decode(): (s.start, s.stop) for s in output.slices[: output.slice_count]}
    assert (output.empty().dtype, output.bytes, slices["hidden_state"]) == (np.float32, 4 * 866, (768, 780))
    assert (model.call("frame_count"), model.warped.shape) == (2, (2, 6, 4, 8))
    assert not model.call("input_info", 3)
    assert json.loads(model.call("describe")) == modelc.inspect(artifact)


def test_missing_file_is_named(library, tmp_path):
    with pytest.raises(ApiError, match=r"absent\.mdlc.*No such file") as refusal:
        Model(library, tmp_path / "absent.mdlc")
    assert refusal.value.status == c_api.CANNOT_OPEN


@pytest.mark.parametrize("call", ["step", "policy"])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("desire", np.float32([0] * 7 + [np.nan])),
        ("desire", np.float32([-np.inf] + [0] * 7)),
        ("traffic_convention", np.float32([0, np.inf])),
        ("prev_feat", np.float32([np.nan] * 12)),
        ("desire", np.float32([0] * 7)),
        ("traffic_convention", None),
    ],
    ids=["nan", "-inf", "inf", "nan prev_feat", "short", "missing"],
)
def test_refused_input_leaves_history_as_it_was(model, call, name, value):
    expected = Expected(LAYOUT)
    for values, other in zip(each_step(random_inputs(LAYOUT.steps)), each_step(random_inputs(LAYOUT.steps, seed=1))):
        with pytest.raises(ApiError, match=name) as refusal:
            getattr(model, call)(other | {name: value})
        assert refusal.value.status == c_api.INVALID_ARGUMENT
        np.testing.assert_array_equal(model.warped, expected.warped)
        assert_same_bits(model.step(values), expected.step(values))


def test_non_finite_output_is_reported_and_reset_recovers(modelc, library, echo, compiled):
    layout = Echo("multi_policy", 2)
    artifact, inputs = compiled(echo(layout)), random_inputs(4)
    inputs["desire"][2, 0] = 3e38  # finite, until on_policy doubles it
    steps = each_step(inputs)
    with Model(library, artifact, CAMERA) as model:
        for values in steps[2:]:  # it stays in history
            with pytest.raises(ApiError, match="on_policy") as report:
                model.step(values)
            assert report.value.status == c_api.NON_FINITE_OUTPUT
        model.reset()
        assert_same_bits(model.step(steps[0]), Expected(layout).step(steps[0]))
    with pytest.raises(ModelcError, match=r"exit status 1: .*step 2.*on_policy"):
        modelc.run(artifact, inputs, CAMERA)


def test_verify_leaves_the_model_reset(model):
    first, second = each_step(random_inputs(2))
    model.step(first)
    assert model.call("verify") == c_api.OK
    assert_same_bits(model.step(second), Expected(LAYOUT).step(second))


def test_models_are_independent_across_threads(library, echo, compiled):
    layouts = [LAYOUT, LAYOUT, Echo("multi_policy", 2)]
    artifacts, drives = [compiled(echo(layout)) for layout in layouts], [random_inputs(200, seed) for seed in range(3)]

    def run(artifact, inputs):
        with Model(library, artifact, CAMERA, threads=2) as model:
            return reference.run(model.step, inputs)

    with ThreadPoolExecutor(3) as pool:
        for got, layout, inputs in zip(pool.map(run, artifacts, drives), layouts, drives):
            assert_same_bits(got, reference.run(Expected(layout).step, inputs))


def test_open_model_survives_a_recompile_of_its_file(modelc, library, echo, artifact, tmp_path):
    path, (values,) = tmp_path / "model.mdlc", each_step(random_inputs(1))
    path.write_bytes(artifact.read_bytes())
    other = Echo("split", 1)
    with Model(library, path, CAMERA) as old:
        modelc.check("compile", *echo(other).flags(), "--output", path)
        with Model(library, path, CAMERA) as new:
            assert_same_bits(old.step(values), Expected(LAYOUT).step(values))
            assert_same_bits(new.step(values), Expected(other).step(values))


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def test_memory_stays_level_and_history_right_over_100000_steps(model):
    (values,) = each_step(random_inputs(1))
    output = model.outputs["model"].empty()
    inputs = c_api.memories(map(values.get, model.inputs))
    arguments = (*model.frame_arguments(values), *inputs, *c_api.memories([output]))

    def run(steps):
        assert all(model.call("step", *arguments) == c_api.OK for _ in range(steps))
        return resident_bytes()

    before = run(1000)
    assert run(100_000) - before < 400_000  # the smallest leak, one allocation a step, would be 3 MB
    expected = Expected(LAYOUT)
    for values in [values] * LAYOUT.steps:  # noqa: B020
        want = expected.step(values)
    assert_same_bits({"model": output}, want)
    for later in each_step(random_inputs(LAYOUT.steps, seed=1)):
        assert_same_bits(model.step(later), expected.step(later))


@pytest.mark.cpu_only
def test_closing_gives_back_files_threads_and_mappings(library, artifact):
    def held_after(cycles):
        for _ in range(cycles):
            with Model(library, artifact, CAMERA, threads=3) as model:
                model.step(each_step(random_inputs(1))[0])
        files, threads = (len(list(Path("/proc/self", name).iterdir())) for name in ("fd", "task"))
        return np.array([files, threads, Path("/proc/self/maps").read_text().count("\n")])

    before = held_after(3)
    assert (held_after(50) - before < 25).all()


@pytest.mark.cpu_only
def test_c_program_steps_without_allocating(modelc, library_path, tiny, compiled, tmp_path):
    models = tiny("driving_supercombo")
    artifact, inputs = compiled(models), models.inputs(5, CAMERA)
    program = c_program.build("cc", library_path, tmp_path)
    got, messages = c_program.run([program], artifact, modelc.inspect(artifact), inputs, CAMERA)
    assert_same_bits(got, modelc.run(artifact, inputs, CAMERA))
    before, during = map(int, re.findall(r"\d+", messages))
    assert before > 50, "the library's allocations are not being counted"
    assert during == 0
