"""The demo, the accuracy table and the benchmarks still run, on tiny models. No time is judged."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

import gpu_check
import model_sets
import small_models
from checks import ROUNDING_CPU, installed
from modelc_cli import ModelcError

pytestmark = pytest.mark.cpu_only
ROOT = Path(__file__).parents[2]


def call(modelc, script, *arguments):
    command = [sys.executable, ROOT / script, "--modelc", modelc.binary, *arguments]
    command.append(f"--compile-flags={shlex.join(modelc.compile_flags)}")
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(ROOT / "tools")})


def test_demo_on_a_folder_of_chunked_models(modelc, tmp_path):
    path = model_sets.stand_ins(tmp_path, "driving_supercombo", tiny=True).files["supercombo"]
    data = path.read_bytes()
    small_models.write_chunks(path, [data[:1000], data[1000:], b""])
    result = call(modelc, "tools/demo.py", "--models", tmp_path, "--output", tmp_path / "out", "--steps", "2")
    assert result.returncode == 0, result.stderr
    assert re.search(r"latency +[\d.]+ ms", result.stdout)
    assert 0 < float(re.search(r"error +(\S+)", result.stdout)[1]) <= 5e-4


def test_demo_says_what_is_wrong_with_a_folder(modelc, tmp_path):
    arguments = ["tools/demo.py", "--models", tmp_path, "--output", tmp_path / "out"]
    result = call(modelc, *arguments)
    assert result.returncode == 1 and "driving_supercombo.onnx" in result.stderr
    (tmp_path / "driving_supercombo.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    result = call(modelc, *arguments)
    assert result.returncode == 1 and "git lfs pull" in result.stderr and "Traceback" not in result.stderr


def test_accuracy_fails_above_its_tolerance(modelc, tiny):
    folder = tiny("dmonitoring_model").files["dm"].parent
    flags = ["--folder", folder, "--models", "dmonitoring_model", "--steps", "2", "--tolerance", "1e-12"]
    result = call(modelc, "tools/accuracy.py", *flags)
    assert (result.returncode, result.stdout.count("| dmonitoring_model |")) == (1, 2), result.stderr


@pytest.mark.thorough
def test_the_arm_estimate_prints_cycles(modelc, tiny):
    for program in ("aarch64-linux-gnu-gcc", "qemu-aarch64", "llvm-mca-19"):
        installed(program)
    folder = tiny("driving_supercombo").files["supercombo"].parent
    result = call(modelc, "tools/arm_estimate.py", "--folder", folder, "--models", "driving_supercombo")
    assert re.search(r"\| driving_supercombo( \| [01]\.\d+){3} \|", result.stdout), result.stdout + result.stderr


def test_side_by_side_prints_a_ratio(modelc, tmp_path):
    flags = ["--peers", "onnxruntime", "--threads", "1", "--rounds", "2", "--seconds", "0.01"]
    modelc = modelc.with_flags(*ROUNDING_CPU)
    result = call(modelc, "bench/side_by_side.py", "--models", small_models.dense(tmp_path / "dense.onnx", 64), *flags)
    for precision, error in (("fp32", r"\de-0[6-9]"), ("mixed", r"\de-0[45]")):
        row = rf"\| dense \| {precision} \| 1 \| [\d.]+ \| {error} \| [\d.]+ \([\d.]+x\) \| \de.\d+ \| \*\*[\d.]+x"
        assert re.search(row, result.stdout), result.stdout + result.stderr


MADE_UP_PEER = """
import sys
_, _, mode, _, batch, _ = sys.argv
print("ready", flush=True)
sys.stdin.read()
print(f"eager: {batch}.0 ms\\ntorch.compile: {batch}.{mode} ms")
"""


@pytest.fixture
def gpu_setup(tmp_path, monkeypatch):
    """A made-up modelc, and a made-up PyTorch whose times tell its batch and its mode."""
    (tmp_path / "bench").mkdir()
    (tmp_path / "bench/torch_peer.py").write_text(MADE_UP_PEER)
    monkeypatch.setattr(gpu_check, "ROOT", tmp_path)
    monkeypatch.setattr(gpu_check, "peak_megabytes", lambda *_: 0)
    monkeypatch.setattr(model_sets, "stand_ins", lambda *_: mock.Mock(flags=list))
    times = {key: {"p50": 0, "p99": 0} for key in ("network_ms", "step_ms", "enqueue_ms")}
    report = times | dict.fromkeys(("kernels", "load_ms", "network_steps_per_s", "steps_per_s"), 0)
    return gpu_check.Setup(mock.Mock(**{"bench.return_value": report}), tmp_path, tmp_path, 1, ["1", "2"])


def test_gpu_check_times_each_mode_of_the_peer_at_the_rows_batch(gpu_setup, capsys):
    assert gpu_check.jobs_of(["streams", "speed"])["speed and streams"](gpu_setup)
    printed = capsys.readouterr().out
    assert "| dmonitoring_model | 0 | 1.0 | 1.1 | 1.2 |" in printed
    assert "| driving_supercombo | 64 | 64.0 | 64.1 | 64.2 |" in printed
    assert "| big_driving_supercombo | 16 | 16.0 | 16.1 | 16.2 |" in printed


def test_gpu_check_ends_its_peers_if_a_compile_fails(gpu_setup, monkeypatch):
    gpu_setup.modelc.check.side_effect = ModelcError
    started, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1])
    with pytest.raises(ModelcError):
        gpu_check.benchmarks(gpu_setup, ["streams"])
    assert len(started) == 4 and all(process.returncode is not None for process in started)
