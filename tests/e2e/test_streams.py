"""--streams: each drive of an artifact runs as it would alone."""

import json

import numpy as np
import pytest

import c_api
import small_models
from checks import assert_close, assert_refused, assert_same_bits, thorough
from echo_model import CAMERA, Echo, Expected, each_step, random_inputs
from reference import save
from test_gpu_kernels import simulated

STREAMS = 3
FLAGS = ("--streams", STREAMS)
SUPERCOMBO = Echo("supercombo", 2)


def stacked(drives, axis=1):
    return {name: np.stack([drive[name] for drive in drives], axis) for name in drives[0]}


def of_stream(arrays, stream):
    return {name: array[:, stream] for name, array in arrays.items()}


def random_drives(steps):
    return stacked([random_inputs(steps, seed) for seed in range(STREAMS)])


def assert_stream_gave(got, stream, want):
    """Nothing stands for the zeros of an idle stream."""
    own = {name: array[stream] for name, array in got.items()}
    assert_same_bits(own, want or {name: np.zeros_like(array) for name, array in own.items()})


@pytest.mark.parametrize(
    ("layout", "target_flags"),
    [
        pytest.param(SUPERCOMBO, (), id="supercombo", marks=pytest.mark.thorough),
        pytest.param(Echo("stateful", 2), (), id="stateful", marks=pytest.mark.thorough),
        pytest.param(Echo("multi_policy", 2), (), id="multi_policy"),
        pytest.param(SUPERCOMBO, simulated("sm_87"), id="simulated", marks=pytest.mark.cpu_only),
    ],
)
def test_run_resets_and_idles_each_stream_alone(modelc, echo, compiled, layout, target_flags):
    steps, rng = 3 * layout.steps, np.random.default_rng(3)
    inputs = random_drives(steps)
    odds = {"streams/reset": 0.03, "streams/active": 0.8, "streams/prepare_only": 0.1}
    flags = {name: rng.random((steps, STREAMS)) < chance for name, chance in odds.items()}
    got = each_step(modelc.run(compiled(echo(layout), *FLAGS, *target_flags), inputs | flags, CAMERA))
    for stream in range(STREAMS):
        expected = Expected(layout)
        for step, values in enumerate(each_step(of_stream(inputs, stream))):
            resets, is_active, is_dropped = (flags[name][step, stream] for name in odds)
            if resets:
                expected.reset()
            call = expected.warp if is_dropped else expected.step
            assert_stream_gave(got[step], stream, call(values) if is_active else None)


@pytest.mark.parametrize("mode", ["policy", "warp"])
def test_any_order_of_calls_on_any_streams(library, echo, compiled, mode):
    rng, alone = np.random.default_rng(4), [Expected(SUPERCOMBO, mode) for _ in range(STREAMS)]
    flags = ["--image-history-pipeline", mode] * (mode == "warp")
    with c_api.Model(library, compiled(echo(SUPERCOMBO), *FLAGS, *flags), CAMERA) as model:
        for values in each_step(random_drives(150)):
            if rng.random() < 0.05:
                stream = int(rng.integers(STREAMS))
                model.check(model.call("reset_stream", stream))
                alone[stream].reset()
            if rng.random() < 0.3:
                values["prev_feat"] = np.float32(rng.integers(-900, 0, (STREAMS, SUPERCOMBO.row)))
            active, images = rng.random(STREAMS) < 0.7, rng.integers(0, 256, model.warped.shape, np.uint8)
            call = rng.choice(["step", "warp", "policy", "supply_warped"], p=[0.4, 0.25, 0.25, 0.1])
            model.select(active)
            got = getattr(model, call)(images if call == "supply_warped" else values)
            for stream, expected in enumerate(alone):
                own = images[stream] if call == "supply_warped" else {name: values[name][stream] for name in values}
                assert_stream_gave(got or {}, stream, getattr(expected, call)(own) if active[stream] else None)
                np.testing.assert_array_equal(model.warped[stream], expected.warped)


@pytest.mark.parametrize("name", ["driving_supercombo", thorough("big_driving_supercombo"), "dmonitoring_model"])
def test_stand_ins_match_the_reference_whatever_the_others_hold(modelc, tiny, compiled, tolerance, name):
    models = tiny(name)
    drives = [models.inputs(6, CAMERA, seed) for seed in range(STREAMS + 1)]
    got = modelc.run(compiled(models, *FLAGS), stacked(drives[:STREAMS]), CAMERA)
    for stream in range(STREAMS):
        assert_close(models, of_stream(got, stream), models.reference(drives[stream], CAMERA), tolerance)
    among_others = modelc.run(compiled(models, *FLAGS), stacked([drives[3], drives[1], drives[0]]), CAMERA)
    assert_same_bits(of_stream(among_others, 1), of_stream(got, 1))


def test_a_nan_is_reported_and_harms_no_other_stream(modelc, library, tiny, compiled, tmp_path):
    models = tiny("driving_supercombo")
    artifact, inputs = compiled(models, *FLAGS), stacked([models.inputs(6, CAMERA, seed) for seed in range(STREAMS)])
    want = modelc.run(artifact, inputs, CAMERA)
    inputs["desire"][2, 1] = np.nan
    save(tmp_path / "in.npz", inputs)
    files = "--inputs", tmp_path / "in.npz", "--outputs", tmp_path / "out.npz"
    assert_refused(modelc.call("run", artifact, *files, "--camera", "64x48"), "step 2: stream 1: input 'desire'")
    with np.load(tmp_path / "out.npz") as got:
        assert np.isnan(got["model"][2, 1]).any()
        assert_same_bits(of_stream(got, [0, 2]), of_stream(want, [0, 2]))

    steps = each_step(inputs)
    with c_api.Model(library, artifact, CAMERA) as model:
        with pytest.raises(c_api.ApiError, match="stream 1"):
            model.step(steps[2])
        assert [model.call("stream_status", stream) for stream in range(STREAMS)] == [0, c_api.NON_FINITE_OUTPUT, 0]
        model.check(model.call("reset_stream", 1))
        assert model.step(steps[0])["model"][1].tobytes() == want["model"][0, 1].tobytes()


def test_wrong_calls_are_refused(library, echo, compiled):
    with c_api.Model(library, compiled(echo(SUPERCOMBO), *FLAGS), CAMERA) as model:
        with pytest.raises(c_api.ApiError, match="number of streams is 2, but the artifact has 3"):
            model.select([1, 1])
        with pytest.raises(c_api.ApiError, match="no stream 3"):
            model.check(model.call("reset_stream", 3))
        frames, count = model.frame_arguments(each_step(random_drives(1))[0])
        frames[3].data = None
        with pytest.raises(c_api.ApiError, match="'big_frame' of stream 1"):
            model.check(model.call("warp", frames, count))
        model.select([1, 0, 1])
        model.check(model.call("warp", frames, count))
    with c_api.Model(library, compiled(echo(SUPERCOMBO)), CAMERA) as model:
        assert model.call("stream_count") == 0
        with pytest.raises(c_api.ApiError, match="compile it with --streams"):
            model.select([1])


def test_wrong_commands_are_refused(modelc, echo, compiled, tmp_path):
    plain, out = small_models.affine(tmp_path / "plain.onnx"), tmp_path / "out"
    assert_refused(modelc.call("compile", plain, out, *FLAGS), "--streams")
    for count in (0, 257):
        result = modelc.call("compile", *echo(SUPERCOMBO).flags(), "--output", out, "--streams", count)
        assert_refused(result, "--streams", "256", status=2)
    save(tmp_path / "in.npz", random_inputs(STREAMS))
    files = "--inputs", tmp_path / "in.npz", "--outputs", out
    assert_refused(modelc.call("run", compiled(echo(SUPERCOMBO), *FLAGS), *files), "uint8[steps, 3 streams, bytes]")


def test_only_streams_raise_the_format_version(modelc, echo, compiled):
    with_streams, without = (modelc.inspect(compiled(echo(SUPERCOMBO), *flags)) for flags in (FLAGS, ()))
    assert (with_streams["format_version"], with_streams["streams"]) == (2, STREAMS)
    assert without["format_version"] == 1 and "streams" not in without
    assert b'"streams"' not in compiled(echo(SUPERCOMBO)).read_bytes()


def test_bench_counts_every_stream_and_writes_a_timeline(modelc, echo, compiled, tmp_path):
    report = modelc.bench(compiled(echo(SUPERCOMBO), *FLAGS), "--steps", 4, "--trace", tmp_path / "trace.json")
    assert report["steps_per_s"] == pytest.approx(STREAMS * 1e3 / report["step_ms"]["p50"], rel=1e-2)
    slices = [event for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if "dur" in event]
    steps, launches = ([event for event in slices if event["cat"] == kind] for kind in ("step", "launch"))
    assert (len(steps), len(launches)) == (4, 4 * report["kernels"])
    for index, launch in enumerate(launches):
        step = steps[index // report["kernels"]]
        assert step["ts"] <= launch["ts"] <= launch["ts"] + launch["dur"] <= step["ts"] + step["dur"] + 1e-3
