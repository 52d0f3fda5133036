import itertools
import json
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from unittest import mock

import av
import numpy as np
import pytest
from PIL import Image

import drive
import modelc
from compare import relative_error
from modelc._gpu_arrays import GpuMemory
from modelc._replay import gpu_video
from modelc._replay.cluster import share_out
from modelc._replay.job import result_names
from modelc._replay.lanes import Batcher, Lane, Stopped
from modelc._replay.video import read_frames
from modelc.openpilot import decode
from reference import Network
from scripted import PLAIN, SHIFTED

CAMERA = (320, 192)
FOCAL = ("--focal", 1.37 * 320, "--wide-focal", 0.3 * 320)  # what drive.py assumes of such a camera
LOSSLESS = {"hevc": ("libx265", {"x265-params": "lossless=1:log-level=none:bframes=0:hash=1"}), "mkv": ("ffv1", {})}


def write_video(path, frames, rate=20, full_range=False):
    """From packed NV12 of the size CAMERA, without loss."""
    codec, options = LOSSLESS[path.suffix[1:]]
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, Fraction(rate), options=options | {"preset": "ultrafast"})
        stream.width, stream.height, stream.pix_fmt = *CAMERA, "yuv420p"
        stream.codec_context.color_range = 2 if full_range else 1
        for frame in frames:
            luma, chroma = np.split(frame, [CAMERA[0] * CAMERA[1]])
            planar = np.concatenate([luma, chroma[0::2], chroma[1::2]]).reshape(-1, CAMERA[0])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planar, "yuv420p")))
        container.mux(stream.encode())
    return path


def frames(count, seed=0):
    return drive.frames(np.random.default_rng(seed), count, CAMERA, packed=True)


def flat(*values):
    return [np.full(CAMERA[0] * CAMERA[1] * 3 // 2, value, np.uint8) for value in values]


@pytest.fixture(scope="module")
def segment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drives") / "route--0"
    folder.mkdir()
    write_video(folder / "fcamera.hevc", frames(8), full_range=True)
    write_video(folder / "ecamera.hevc", frames(8, seed=1), full_range=True)
    return folder


@pytest.fixture
def replay(tmp_path):
    def call(*arguments, status=0):
        command = [sys.executable, "-m", "modelc._replay.command", *map(str, arguments)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
        return result

    return call


def test_a_segment_matches_the_reference(replay, tmp_path, segment, tiny, stand_in):
    models, rpy = tiny("driving_supercombo"), (0.01, 0.02, -0.03)
    result = replay(stand_in("driving_supercombo"), segment, "--rpy", *rpy, *FOCAL, "--right-hand-drive")
    assert "route--0: 8 frames" in result.stdout and "frames/s" in result.stderr and "warning" not in result.stderr

    inputs = models.inputs(8, CAMERA) | {"frame": frames(8), "big_frame": frames(8, seed=1)}
    inputs["desire"][:], inputs["traffic_convention"][:] = 0, (0, 1)
    for name, wide in (("tfm", False), ("big_tfm", True)):
        inputs[name][:] = drive.warp_matrix(CAMERA, wide, np.array(rpy), models.warp_size)
    want = decode(models.reference(inputs, CAMERA)["model"], Network(models.files["supercombo"]).slices)
    got = np.load(tmp_path / "replay/route--0/outputs.npz")
    assert set(got) == set(want) - {"hidden_state"} | {"curvature", "acceleration"}
    assert max(relative_error(got[head], want[head]) for head in set(got) & set(want)) < 5e-4


def test_driver_monitoring_reads_dcamera(replay, tmp_path, stand_in):
    (tmp_path / "cabin").mkdir()
    write_video(tmp_path / "cabin/dcamera.hevc", frames(3))
    assert "guessed a focal length" in replay(stand_in("dmonitoring_model"), "cabin").stderr
    assert np.load(tmp_path / "replay/cabin/outputs.npz")["face_descs_lhd"].shape == (3, 6)


@pytest.mark.parametrize("rate, count", [(20, 7), (60, 3), (25, 6), (15, 9)])
def test_any_frame_rate_becomes_20_hz(tmp_path, rate, count):
    got = [frame.data[0, 0] for frame in read_frames(write_video(tmp_path / "a.mkv", flat(*range(7)), rate))]
    assert len(got) == count and all(abs(value / rate - i / 20) <= 0.51 / rate for i, value in enumerate(got))


def test_a_leap_in_time_is_refused_and_not_filled(tmp_path):
    with pytest.raises(modelc.Error, match=r"a\.mkv.*jumps from 0 s to 1000 s"):
        list(read_frames(write_video(tmp_path / "a.mkv", flat(1, 2), Fraction(1, 1000))))


def test_a_picture_of_odd_size_and_any_format_is_a_video(tmp_path):
    Image.new("RGB", (33, 21), "red").save(tmp_path / "a:b.png")
    (frame,) = read_frames(tmp_path / "a:b.png")
    assert (frame.width, frame.height) == (32, 20) and frame.data[20, 0] < 100 and frame.data[20, 1] > 200


def test_the_overlay_and_the_difference_show_a_known_path(replay, tmp_path, built):
    write_video(tmp_path / "grey.mkv", flat(*[128] * 4))
    result = replay(built(PLAIN.write), "grey.mkv", "--video", "--against", built(SHIFTED.write), "--focal", 300)
    folder = tmp_path / "replay/grey.mkv"
    with av.open(folder / "overlay.mp4") as container:
        pictures = [picture.to_ndarray(format="rgb24").astype(int) for picture in container.decode(video=0)]
    assert len(pictures) == 4
    assert pictures[-1][170, 160, 1] - pictures[-1][170, 160, 0] > 60 and np.ptp(pictures[-1][:80]) < 10

    heads = json.loads((folder / "replay.json").read_text())["difference"]["heads"]
    assert {name for name, head in heads.items() if head["max"]} == {"plan"}
    assert (heads["plan"]["max"], heads["plan"]["rms"]) == pytest.approx((0.25, 0.25 / 15**0.5))
    assert ["plan", "0.25"] in [line.split()[:2] for line in result.stdout.splitlines()]
    assert Image.open(folder / "difference.png").width > 500


def test_a_rerun_does_only_what_changed_and_keeps_other_files(replay, tmp_path, segment, built):
    artifact, results = built(PLAIN.write), tmp_path / "replay/route--0"
    replay(artifact, segment)
    (results / "notes.txt").write_text("mine")
    assert "done earlier" in replay(artifact, segment).stdout
    assert "route--0: 3 frames\n" in replay(artifact, segment, "--frames", 3).stdout
    assert {path.name for path in results.parent.rglob("*")} == {"route--0", "outputs.npz", "replay.json", "notes.txt"}

    shutil.copytree(segment, tmp_path / "route--0")
    assert "holds the replay of" in replay(artifact, "route--0", status=1).stderr
    assert "holds no replay" in replay(artifact, "route--0", "--output", ".", status=1).stderr


def damaged(segment, folder, change):
    shutil.copytree(segment, folder)
    (folder / "ecamera.hevc").write_bytes(change((segment / "ecamera.hevc").read_bytes()))
    return folder


def overwritten(content):
    return content[: len(content) // 2] + bytes(range(256)) * 8 + content[len(content) // 2 + 2048 :]


def test_each_bad_video_fails_alone_and_leaves_nothing(replay, tmp_path, segment, built):
    faults = {"empty": lambda _: b"", "html": lambda _: b"<html>" * 99, "cut": lambda c: c[: len(c) // 3]}
    folders = [damaged(segment, tmp_path / name, change) for name, change in (faults | {"noise": overwritten}).items()]
    result = replay(built(PLAIN.write), *folders, segment, "absent.mp4", "--jobs", 1, status=1)
    assert all(f"{folder}/ecamera.hevc: " in result.stderr for folder in folders), result.stderr
    assert "absent.mp4: no such file" in result.stderr and "5 of 6 failed" in result.stderr
    assert [path.name for path in (tmp_path / "replay").iterdir()] == ["route--0"]


def test_segments_run_on_ray_and_a_rerun_resumes(replay, tmp_path, segment, built):
    broken, copy = damaged(segment, tmp_path / "broken", overwritten), shutil.copytree(segment, tmp_path / "copy")
    arguments = built(PLAIN.write), segment, broken, copy
    result = replay(*arguments, "--jobs", 2, status=1)
    assert "on Ray" in result.stderr and "broken/ecamera.hevc" in result.stderr and result.stdout.count("8 frames") == 2

    shutil.copy(segment / "ecamera.hevc", broken)
    assert replay(*arguments).stdout.count("done earlier") == 2
    seen = [np.load(tmp_path / "replay" / name / "outputs.npz")["seen"] for name in ("broken", "copy")]
    assert seen[0].any() and np.array_equal(*seen)


HEAD = """
from modelc._replay import gpu_video
from modelc._replay.cluster import start
print(start(None, 1).address_info["gcs_address"], flush=True)
input()
"""


def test_a_cluster_is_joined_by_its_address(replay, tmp_path, segment, built):
    with subprocess.Popen(
        [sys.executable, "-c", HEAD], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as head:
        try:
            address = head.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            result = replay(built(PLAIN.write), segment, "--address", address)
        finally:
            head.communicate("\n")
    assert "on Ray" in result.stderr and len(np.load(tmp_path / "replay/route--0/outputs.npz")["plan"]) == 8


def test_workers_with_streams_share_one_queue(replay, tmp_path, segment, built):
    copies = [shutil.copytree(segment, tmp_path / f"copy{number}") for number in range(4)]
    broken = damaged(segment, tmp_path / "broken", overwritten)
    result = replay(built(PLAIN.write, streams=2), broken, *copies, "--jobs", 2, status=1)
    assert "on Ray" in result.stderr and "broken/ecamera.hevc" in result.stderr and result.stdout.count("8 frames") == 4
    seen = [np.load(tmp_path / "replay" / copy.name / "outputs.npz")["seen"] for copy in copies]
    assert seen[0].any() and all(np.array_equal(seen[0], other) for other in seen)


@pytest.mark.parametrize(
    "wanted, per_gpu, workers, share", [(None, 1, 2, 1), (None, 4, 8, 0.25), (5, 1, 5, 0.3333), (None, 0, 4, 0)]
)
def test_workers_with_streams_are_dealt_to_a_clusters_gpus(wanted, per_gpu, workers, share):
    count, resources = share_out({"CPU": 8, "GPU": 2}, wanted, 2, per_gpu)
    assert (count, resources.get("num_gpus", 0)) == (workers, share)


FRAME = modelc.Frame(flat(9)[0], *CAMERA)


def warp_on(batcher, stream, frames):
    for frame in frames:
        Lane(batcher, stream).warp([frame, frame], [np.eye(3)] * 2)


@contextmanager
def two_lanes(built):
    """A batcher, and the streams of each call that it makes."""
    calls, warp = [], modelc.Model.warp

    def record(model, frames, transforms):
        calls.append([stream for stream, own in enumerate(frames) if own])
        warp(model, frames, transforms)

    with modelc.load(built(PLAIN.write, streams=2)) as model, mock.patch.object(modelc.Model, "warp", record):
        batcher = Batcher(model, 2)
        try:
            yield batcher, calls
        finally:
            batcher.stop()


def test_rounds_are_full_while_routes_wait(built, monkeypatch):
    """Lanes that keep asking are stepped together, and a frame that is refused fails its own lane alone."""
    monkeypatch.setattr("modelc._replay.lanes._LEAST_PATIENCE", 60)
    with ThreadPoolExecutor(1) as pool, two_lanes(built) as (batcher, calls):
        warp_on(batcher, 0, [FRAME])  # from now on it is waited for, however late its thread starts
        endless = pool.submit(warp_on, batcher, 0, itertools.repeat(FRAME))
        with pytest.raises(modelc.InvalidArgument):
            warp_on(batcher, 1, [FRAME] * 40 + [modelc.Frame(b"short", *CAMERA)])
    assert isinstance(endless.exception(), Stopped)
    since_both_ask = list(itertools.dropwhile(lambda streams: streams == [0], calls))
    assert since_both_ask[:41] == [[0, 1]] * 41 and sorted(since_both_ask[41:]) == [[0], [1]]


def test_a_lane_that_is_away_is_left_idle(built):
    with two_lanes(built) as (batcher, calls):
        for stream in (0, 1, 1, 0):
            warp_on(batcher, stream, [FRAME])
    assert calls == [[0], [1], [1], [0]]


def test_gpu_decoding_needs_a_cuda_artifact(replay, segment, built):
    assert "--target cuda" in replay(built(PLAIN.write), segment, "--gpu-decode", status=1).stderr


def test_a_decoder_serves_the_next_video_unless_it_failed(tmp_path, segment, monkeypatch):
    """With a software decoder in place of the GPU's."""

    def software_decoder(codec, options):
        decoder = av.CodecContext.create(codec, "r")
        decoder.options = dict(options)
        return decoder

    new_decoder = mock.Mock(side_effect=software_decoder)
    monkeypatch.setattr(gpu_video, "_new_decoder", new_decoder)
    monkeypatch.setattr(gpu_video, "frame_of", lambda picture: picture.to_ndarray()[0, :9].tolist())
    monkeypatch.setattr(gpu_video, "_idle_decoders", [])
    for name, seed in (("fcamera.hevc", 0), ("ecamera.hevc", 1)):
        assert list(read_frames(segment / name, on_gpu=True)) == frames(8, seed)[:, :9].tolist()
    with pytest.raises(modelc.Error, match="cannot decode"):
        list(read_frames(damaged(segment, tmp_path / "broken", overwritten) / "ecamera.hevc", on_gpu=True))
    assert new_decoder.call_count == 1 and not gpu_video._idle_decoders


def test_reading_ahead_gives_every_frame_before_an_error_and_closes_its_source():
    def source(ends):
        try:
            yield from (1, 2, 3, 4, 5)
            raise modelc.Error("damaged")
        finally:
            ends.append(True)

    seen, ends = [], []
    with pytest.raises(modelc.Error, match="damaged"):
        seen.extend(gpu_video.read_ahead(source(ends)))
    assert seen == [1, 2, 3, 4, 5]
    stopped = gpu_video.read_ahead(source(ends))
    assert next(stopped) == 1
    stopped.close()
    assert len(ends) == 2


@pytest.mark.skipif(not Path("/dev/nvidiactl").exists(), reason="needs an NVIDIA GPU")
def test_gpu_decoding_gives_the_same_bits(replay, tmp_path, segment, built):
    artifact = built(PLAIN.write, streams=2, target="cuda")
    copies = [shutil.copytree(segment, tmp_path / f"copy{number}") for number in range(4)]  # the last reuse decoders
    paths = damaged(segment, tmp_path / "empty", lambda _: b""), *copies
    replay(artifact, *paths, "--output", "host", status=1)
    assert "1 of 5 failed" in replay(artifact, *paths, "--gpu-decode", status=1).stderr
    got, want = (np.load(tmp_path / side / "copy3/outputs.npz")["seen"] for side in ("replay", "host"))
    assert want.any() and np.array_equal(got, want)
    assert isinstance(next(read_frames(segment / "fcamera.hevc", on_gpu=True)).data, GpuMemory)


def test_an_address_without_a_cluster_is_named_at_once(replay, segment, built):
    with socket.socket() as idle:
        idle.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{idle.getsockname()[1]}"
        result = replay(built(PLAIN.write), segment, "--address", address, status=1)
    assert f"cannot join Ray at {address}" in result.stderr


def test_results_are_named_apart():
    paths = ["/d/a/0", "/d/b/0", "/x/s/clip.mp4", "/y/s/clip.mp4", "/d/route--3", "/d/seg/fcamera.hevc"]
    want = ["a--0", "b--0", "x--s--clip.mp4", "y--s--clip.mp4", "route--3", "seg--fcamera.hevc"]
    assert result_names([Path(path) for path in paths]) == want


def test_real_footage_is_replayed_and_drawn(replay, tmp_path, data, stand_in):
    clip = data.resolve() / "frames/udacity_highway.mp4"
    replay(stand_in("driving_supercombo"), clip, "--video", "--frames", 10)
    plans = np.load(tmp_path / "replay" / clip.name / "outputs.npz")["plan"]
    assert plans.shape == (10, 33, 15) and len(np.unique(plans[:, 5, 0])) == 10
    assert sum(1 for _ in read_frames(tmp_path / "replay" / clip.name / "overlay.mp4")) == 10
