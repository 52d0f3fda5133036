import array
import mmap
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import modelc
import small_models
from checks import assert_same_bits
from echo_model import CAMERA, Echo, Expected, each_step, random_inputs

SPLIT = Echo("split", skip=2)


def arguments(values):
    inputs = {name: values[name] for name in ("desire", "traffic_convention")}
    return [values["frame"], values["big_frame"]], [values["tfm"], values["big_tfm"]], inputs


@pytest.fixture
def model(built):
    with modelc.load(built(SPLIT.write, image_history_pipeline="warp"), camera=CAMERA) as loaded:
        yield loaded


@pytest.fixture
def first():
    return each_step(random_inputs(1))[0]


@pytest.fixture(scope="module")
def affine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder é")
    modelc.compile(small_models.affine(folder / "-affine.onnx"), output=folder / "affine.mdlc")
    return folder / "affine.mdlc"


def test_metadata_is_the_forks_dict(model):
    assert (model.model_type, model.frame_skip, model.policy_order) == ("vision_policy", 2, ["policy"])
    assert model.metadata["vision"] == {
        "model_checkpoint": "stand-in/0",
        "output_slices": {"img": slice(0, 384), "big_img": slice(384, 768), "hidden_state": slice(768, 780)}
        | {"pad": slice(0, 780)},
        "input_shapes": {"img": (1, 12, 4, 8), "big_img": (1, 12, 4, 8)},
        "output_shapes": {"outputs": (1, 780)},
    }
    assert model.inputs["desire"] == modelc.Port(np.dtype(np.float32), (8,))


def test_steps_warps_policies_and_resets_keep_the_right_history(model):
    expected = Expected(SPLIT, "warp")
    for index, values in enumerate(each_step(random_inputs(SPLIT.steps))):
        frames, transforms, inputs = arguments(values)
        if index == 9:
            model.reset(), expected.reset()
        if index % 4 == 0:
            assert_same_bits(model.step(frames, transforms, inputs), expected.step(values))
            continue
        expected.warp(values)
        model.supply_warped(expected.warped) if index % 4 == 1 else model.warp(frames, transforms)
        np.testing.assert_array_equal(model.read_warped(), expected.warped, strict=True)
        if index % 4 != 3:
            assert_same_bits(model.policy(inputs), expected.policy(values))


def in_mapped_memory(pixels):
    memory = mmap.mmap(-1, pixels.size)
    memory.write(pixels.tobytes())
    return memory


def like_a_vision_buffer(pixels):
    rows = np.pad(pixels.reshape(-1, 64), ((0, 0), (0, 6)), constant_values=7)
    return SimpleNamespace(data=memoryview(rows.tobytes()), width=64, height=48, stride=70, uv_offset=70 * 48)


@pytest.mark.parametrize(
    "wrap",
    [bytes, bytearray, memoryview, in_mapped_memory, like_a_vision_buffer, lambda pixels: modelc.Frame(pixels, 64, 48)],
)
def test_a_frame_is_any_buffer(model, first, wrap):
    frames, transforms, inputs = arguments(first)
    assert_same_bits(model.step([wrap(f) for f in frames], transforms, inputs), Expected(SPLIT, "warp").step(first))


@pytest.mark.parametrize(
    "wrap",
    [
        np.ndarray.tolist,
        np.ndarray.tobytes,
        np.asfortranarray,
        np.float64,
        np.int8,
        lambda x: x.astype(">f4"),
        lambda x: x[None],
        lambda x: array.array("f", x.ravel()),
    ],
)
def test_an_input_is_any_array_of_its_shape(affine, wrap):
    got = modelc.load(affine).policy({"x": wrap(np.float32([[0, 1, 2], [3, 4, 5]])), "b": [10, 20, 30]})
    assert_same_bits(got, {"y": np.float32([[10, 22, 34], [16, 28, 40]])})


def test_nothing_large_is_copied(tmp_path, model, first):
    text = "(float[1000000] x) => (float[1000000] y) { y = Neg(x) }"
    modelc.compile(small_models.from_text(tmp_path / "neg.onnx", text), output=tmp_path / "neg.mdlc")
    negate, x, y = modelc.load(tmp_path / "neg.mdlc"), np.ones(10**6, np.float32), np.zeros(10**6, np.float32)
    frames = [modelc.Frame(bytes(4804608), 1928, 1208)] * 2
    tracemalloc.start()
    assert negate.policy({"x": x}, out={"y": y})["y"] is y
    model.step(frames, *arguments(first)[1:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 and (y == -1).all()


def test_integer_inputs_must_be_exact(tmp_path):
    text = "(int8[2] x) => (int8[2] y) { y = Neg(x) }"
    modelc.compile(small_models.from_text(tmp_path / "neg.onnx", text), output=tmp_path / "neg.mdlc")
    negate = modelc.load(tmp_path / "neg.mdlc")
    assert_same_bits(negate.policy({"x": [1.0, -5]}), {"y": np.int8([-1, 5])})
    for wrong in ([1.5, 0], [300, 0], [np.nan, 0]):
        with pytest.raises(modelc.InvalidArgument, match="'x' has values that int8 cannot hold"):
            negate.policy({"x": wrong})


@pytest.mark.parametrize(
    "position, wrong, message",
    [
        (0, [bytes(4608)], "takes 2 frames"),
        (0, {"img": b"", "big_img": b""}, "must be a list"),
        (0, [bytes(4607)] * 2, "4607 bytes.*4608"),
        (0, [None] * 2, "buffer of bytes, not NoneType"),
        (0, [np.zeros(1152, np.float32)] * 2, "buffer of bytes"),
        (0, [np.zeros(9216, np.uint8)[::2]] * 2, "contiguous"),
        (0, [modelc.Frame(bytes(4608), 64, 48, 70, 3360)] * 2, "has 4608 bytes"),
        (0, [modelc.Frame(bytes(4608), 2**32 + 64, 48)] * 2, "32-bit"),
        (1, [np.eye(4)] * 2, r"shape \(4, 4\)"),
        (2, {"desire": np.zeros(8)}, "'traffic_convention'.*missing"),
        (2, {"desire": np.zeros((2, 4)), "traffic_convention": [1, 0]}, r"'desire' has the shape \(2, 4\)"),
        (2, {"desire": ["0"] * 8, "traffic_convention": [1, 0]}, "'desire' holds <U1"),
        (2, {"desire": np.zeros(8), "traffic_convention": [np.nan, 0]}, "traffic_convention"),
        (2, {"desire": np.zeros(8), "traffic_convention": [1, 0], "desires": 0}, "no input 'desires'"),
    ],
)
def test_a_refused_step_changes_nothing(model, first, position, wrong, message):
    given = list(arguments(first))
    given[position] = wrong
    with pytest.raises(modelc.InvalidArgument, match=message):
        model.step(*given)
    assert_same_bits(model.step(*arguments(first)), Expected(SPLIT, "warp").step(first))


@pytest.mark.parametrize("out", [np.zeros((2, 3)), np.zeros((3, 2), np.float32), np.zeros((3, 2), np.float32).T])
def test_an_unfit_output_array_is_refused(affine, out):
    with pytest.raises(modelc.InvalidArgument, match=r"out\['y'\]"):
        modelc.load(affine).policy({"x": np.zeros((2, 3)), "b": np.zeros(3)}, out={"y": out})


def test_other_threads_run_during_a_step(stand_in):
    model = modelc.load(stand_in("driving_supercombo"))
    frames = [bytes(4804608)] * 2
    inputs = {name: np.zeros(port.shape, np.float32) for name, port in model.inputs.items()}
    given = frames, [np.eye(3, dtype=np.float32)] * 2, inputs
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that the GIL changes hands only when it is released
    try:
        other.start()
        go.set()
        for _ in range(5000):
            if ran or not model.step(*given):
                break
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_calls_from_several_threads_take_turns(affine):
    model = modelc.load(affine)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda i: model.policy({"x": np.full((2, 3), i), "b": [0, 0, 0]})["y"], range(2000))
        assert all((y == 2 * i).all() for i, y in enumerate(results))


def test_registered_memory_is_held_until_unregistered(model, first):
    memory = bytearray(first["frame"].tobytes())
    model.register_memory(memory)
    with pytest.raises(BufferError):
        memory.clear()
    model.unregister_memory(memory)
    memory.clear()


def test_an_input_of_floats_may_be_registered(affine):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    with modelc.load(affine) as model:
        model.register_memory(x)
        np.testing.assert_array_equal(model.policy({"x": x, "b": [0, 0, 0]})["y"], 2 * x)
        model.unregister_memory(x)
        with pytest.raises(modelc.InvalidArgument, match="contiguous"):
            model.register_memory(x[:, ::2])


def test_a_closed_model_says_so(model):
    model.close()
    with pytest.raises(modelc.InvalidArgument, match="closed"):
        model.reset()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_an_error_and_no_hang(model):
    child = os.fork()
    if child == 0:
        try:
            model.reset()
        except modelc.Error as error:
            os._exit(0 if "fork" in str(error) else 1)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_failures_name_the_file_and_survive_pickling(tmp_path, affine):
    (tmp_path / "cut.mdlc").write_bytes(affine.read_bytes()[:-1])
    with pytest.raises(modelc.Error, match=r"cut\.mdlc") as caught:
        modelc.load(tmp_path / "cut.mdlc")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(modelc.Error, match=r"^\S*absent\.onnx"):
        modelc.compile(tmp_path / "absent.onnx", output=tmp_path / "a.mdlc")
    with pytest.raises(modelc.InvalidArgument, match="--target"):
        modelc.compile(tmp_path / "absent.onnx", output=tmp_path / "a.mdlc", target="tpu")


def test_compile_passes_shapes_and_constants(tmp_path, capfd):
    source = small_models.from_text(tmp_path / "m.onnx", "(float[N] x, float b) => (float[N] y) { y = Add(x, b) }")
    np.save(tmp_path / "b.npy", np.float32(5))
    options = {"shape": {"x": (3,)}, "constant": {"b": tmp_path / "b.npy"}, "chunk": True, "quiet": True}
    modelc.compile(source, output=tmp_path / "m.mdlc", **options)
    assert capfd.readouterr().err == "" and (tmp_path / "m.mdlc.chunkmanifest").exists()
    assert_same_bits(modelc.load(tmp_path / "m.mdlc").policy({"x": [1, 2, 3]}), {"y": np.float32([6, 7, 8])})


def test_compile_tells_failure_from_success_with_sigchld_ignored(tmp_path, request):
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    request.addfinalizer(lambda: signal.signal(signal.SIGCHLD, before))
    source, output = small_models.affine(tmp_path / "m.onnx"), tmp_path / "m.mdlc"
    modelc.compile(source, output=output)
    assert modelc.inspect(output)["checked"]
    with pytest.raises(modelc.Error, match="--max-kernels"):
        modelc.compile(source, output=output, max_kernels=0)
    with pytest.raises(modelc.InvalidArgument, match="--target"):
        modelc.compile(source, output=output, target="tpu")
    with pytest.raises(modelc.Error, match="absent"):
        modelc.inspect(tmp_path / "absent")


def test_compile_survives_a_full_standard_error(tmp_path, monkeypatch):
    with open("/dev/full", "wb", buffering=0) as full:
        monkeypatch.setattr(sys, "stderr", SimpleNamespace(write=lambda text: full.write(text.encode())))
        modelc.compile(small_models.affine(tmp_path / "m.onnx"), output=tmp_path / "m.mdlc")
    assert modelc.inspect(tmp_path / "m.mdlc")["checked"]


def test_compile_has_a_keyword_for_every_flag():
    text = subprocess.run([sys.executable, "-m", "modelc", "compile", "--help"], capture_output=True, text=True).stdout
    flags = {flag.replace("-", "_") for flag in re.findall(r"--([a-z-]+)", text)} - {
        "help",
        "out_of_band",
        "retargetable",
    }
    assert flags == set(modelc.compile.__kwdefaults__) - {"quiet"} | {"output"}


@pytest.mark.parametrize("quiet, shown", [(True, "warning: w\n"), (False, "note\n[1 s] busy\nwarning: w\nout: done\n")])
def test_a_compile_shows_its_warnings_even_if_quiet(tmp_path, monkeypatch, capsys, quiet, shown):
    program = tmp_path / "modelc"
    program.write_text("#!/bin/sh\nprintf '%s\\n' note '[1 s] busy' 'warning: w' 'out: done' >&2\n")
    program.chmod(0o755)
    monkeypatch.setattr("modelc._program.PROGRAM", program)
    modelc.compile("in.onnx", output="out", quiet=quiet)
    assert capsys.readouterr().err == shown
