"""The .npz files of `modelc run`."""

import numpy as np
import pytest

import small_models
from checks import any_of, assert_refused, assert_same_bits

INPUTS = small_models.affine_inputs(3)


@pytest.fixture(scope="module")
def artifact(modelc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("affine")
    modelc.check("compile", small_models.affine(folder / "m.onnx"), folder / "m.mdlc")
    return folder / "m.mdlc"


@pytest.fixture
def run(modelc, artifact, tmp_path):
    """Runs on in.npz. A failed run must leave the earlier results."""

    def call(outputs="out.npz"):
        (tmp_path / "out.npz").write_bytes(b"earlier results")
        result = modelc.call("run", artifact, "--inputs", "in.npz", "--outputs", outputs, cwd=tmp_path)
        assert result.returncode == 0 or (tmp_path / "out.npz").read_bytes() == b"earlier results"
        return result

    return call


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8", "<f2"])
def test_any_storage_works(run, tmp_path, save, order, dtype):
    save(tmp_path / "in.npz", **{name: np.array(value, dtype, order=order) for name, value in INPUTS.items()})
    assert run().returncode == 0
    assert_same_bits(dict(np.load(tmp_path / "out.npz")), small_models.affine_outputs(INPUTS))


def test_arrays_that_the_artifact_does_not_take_are_ignored(run, tmp_path):
    np.savez(tmp_path / "in.npz", **INPUTS, note="text", other=np.zeros(7), things=np.array([{}], object))
    assert run().returncode == 0
    assert_same_bits(dict(np.load(tmp_path / "out.npz")), small_models.affine_outputs(INPUTS))


@pytest.mark.parametrize(
    ("arrays", "mentions"),
    [
        ({"x": INPUTS["x"]}, ["b"]),
        (INPUTS | {"b": np.zeros((7, 3), np.float32)}, ["b", "x", "7", "3", "step"]),
        (INPUTS | {"x": np.zeros((3, 2, 4), np.float32)}, ["x", any_of("2, 4", "2x4"), any_of("2, 3", "2x3")]),
        (INPUTS | {"x": np.zeros((3, 3, 2), np.float32)}, ["x", any_of("2, 3", "2x3")]),
        (INPUTS | {"x": np.float32(1)}, ["x"]),
        (INPUTS | {"x": np.full((3, 2, 3), "a")}, ["x", "U1"]),
        (INPUTS | {"x": np.zeros((3, 2, 3), object)}, ["x"]),
    ],
    ids=["missing", "unequal steps", "wrong size", "transposed", "no step axis", "text", "pickled"],
)
def test_wrong_array_is_named(run, tmp_path, arrays, mentions):
    np.savez(tmp_path / "in.npz", **arrays)
    assert_refused(run(), "in.npz", *mentions)


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped"])
def test_damaged_file_is_named(run, tmp_path, damage):
    np.savez(tmp_path / "in.npz", **INPUTS)
    data = (tmp_path / "in.npz").read_bytes()
    flipped = data.replace(np.float32(17).tobytes(), np.float32(18).tobytes())
    (tmp_path / "in.npz").write_bytes({"empty": b"", "cut": data[:-30], "flipped": flipped}[damage])
    assert_refused(run(), "in.npz")


def test_output_in_a_missing_folder_is_named(run, tmp_path):
    np.savez(tmp_path / "in.npz", **INPUTS)
    assert_refused(run("absent/out.npz"), "absent/out.npz")
