"""--stash restores an artifact only if it is the one that the compile would build."""

import platform

import numpy as np
import pytest

import small_models
from checks import assert_refused

pytestmark = pytest.mark.cpu_only

NO_COMPILER = ("--cc", "no-such-compiler")  # so that only a restore can succeed
WARP = {"--camera-resolution": "64x48", "--warp-to": "24x16"}


def words(flags):
    return [word for pair in flags.items() for word in pair]


@pytest.fixture(scope="module")
def stash(modelc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stash")
    modelc.check("compile-warp", *words(WARP), "--output", folder / "warp.mdlc")
    np.save(folder / "b.npy", np.float32([1, 2, 3]))
    model = small_models.affine(folder / "affine.onnx")
    modelc.check("compile", model, folder / "affine.mdlc", "--constant", f"b={folder / 'b.npy'}")
    return folder


def restore_warp(modelc, stash, output, *more, **changes):
    return modelc.call("compile-warp", *words(WARP | changes), "--output", output, "--stash", stash, *more)


def test_a_matching_artifact_is_restored_without_a_compiler(modelc, stash, tmp_path):
    result = restore_warp(modelc, stash, tmp_path / "warp.mdlc", *NO_COMPILER, "--warp-target", "cpu")
    assert result.returncode == 0 and "was restored" in result.stderr, result.stderr
    assert (tmp_path / "warp.mdlc").read_bytes() == (stash / "warp.mdlc").read_bytes()


def test_chunks_are_written_and_read(modelc, stash, tmp_path):
    (tmp_path / "chunks").mkdir()
    assert restore_warp(modelc, stash, tmp_path / "chunks/warp.mdlc", *NO_COMPILER, "--chunk").returncode == 0
    assert (tmp_path / "chunks/warp.mdlc.chunkmanifest").exists()
    assert restore_warp(modelc, tmp_path / "chunks", tmp_path / "warp.mdlc", *NO_COMPILER).returncode == 0
    assert (tmp_path / "warp.mdlc").read_bytes() == (stash / "warp.mdlc").read_bytes()


@pytest.mark.parametrize(
    "flag, value, mention",
    [
        ("--warp-to", "16x24", "warp size: 24x16"),
        ("--camera-resolution", "32x20", "pipeline options"),
        ("--precision", "fp16", "precision: fp32"),
        ("--cpu", "x86-64" if platform.machine() == "aarch64" else "aarch64", "target: cpu"),
    ],
)
def test_other_options_do_not_match(modelc, stash, tmp_path, flag, value, mention):
    result = restore_warp(modelc, stash, tmp_path / "warp.mdlc", *NO_COMPILER, **{flag: value})
    assert_refused(result, "the stash was not used", mention, "no-such-compiler")
    assert not list(tmp_path.iterdir())


def test_another_target_does_not_match(modelc, stash, tmp_path):
    result = restore_warp(modelc, stash, tmp_path / "warp.mdlc", "--target", "opencl")
    assert "this compile has 'target: opencl'" in result.stderr


def test_sources_and_constants_match_by_content(modelc, stash, tmp_path):
    def attempt(model, constant):
        np.save(tmp_path / "c.npy", np.float32(constant))
        flags = ["--constant", f"b={tmp_path / 'c.npy'}", "--stash", stash, *NO_COMPILER]
        return modelc.call("compile", model, tmp_path / "affine.mdlc", *flags)

    renamed = small_models.affine(tmp_path / "renamed.onnx")
    assert attempt(renamed, [1, 2, 3]).returncode == 0
    assert_refused(attempt(renamed, [1, 2, 4]), "the stash was not used", "constant")
    renamed.write_bytes(renamed.read_bytes().replace(b"Add", b"Sub"))
    assert_refused(attempt(renamed, [1, 2, 3]), "the stash was not used", "model file")


@pytest.mark.parametrize("fault", ["flipped", "missing"])
def test_a_useless_stash_leads_to_a_compile(modelc, stash, tmp_path, fault):
    content = bytearray((stash / "warp.mdlc").read_bytes())
    (tmp_path / "bad").mkdir()
    if fault == "flipped":
        content[content.index(b"\x7fELF") + 100] ^= 1
        (tmp_path / "bad/warp.mdlc").write_bytes(content)
    result = restore_warp(modelc, tmp_path / "bad", tmp_path / "warp.mdlc")
    assert result.returncode == 0 and "the stash was not used" in result.stderr
    assert (tmp_path / "warp.mdlc").read_bytes() == (stash / "warp.mdlc").read_bytes()


@pytest.mark.parametrize("limit", ["--max-kernels", "--max-step-ms"])
def test_limits_hold_for_a_restored_artifact(modelc, stash, tmp_path, limit):
    (tmp_path / "warp.mdlc").write_text("older")
    assert_refused(restore_warp(modelc, stash, tmp_path / "warp.mdlc", *NO_COMPILER, limit, 0), limit)
    assert (tmp_path / "warp.mdlc").read_text() == "older"
