#!/usr/bin/env python3
"""Feeds examples/modeld.py at 20 Hz through VisionIPC, and fails if it drops a frame. It needs the modelc package."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import camerad
import drive
import model_sets
import modelc
from reference import size

RATE = 20


def stand_in(folder: Path) -> Path:
    artifact = folder / "live.mdlc"
    modelc.compile(
        supercombo_onnx=model_sets.stand_ins(folder, "driving_supercombo").files["supercombo"], output=artifact
    )
    return artifact


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("artifact", nargs="?", type=Path, help="default: the driving_supercombo stand-in")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--camera", type=size, default=(1928, 1208))
    parser.add_argument("--threads", type=int, default=0)
    args = parser.parse_args()
    artifact, count = args.artifact or stand_in(Path("build/models")), round(args.seconds * RATE)
    frames = drive.frames(np.random.default_rng(0), 8, args.camera, packed=False)

    with (
        camerad.serve(args.camera) as server,
        camerad.Daemon(artifact, "--frames", count, "--threads", args.threads, "--timeout", 2) as daemon,
        ThreadPoolExecutor(1) as reader,
    ):
        arrivals = reader.submit(lambda: [(line, time.monotonic()) for line in daemon.lines])
        start, sent = time.monotonic(), []
        for index in range(count):
            # Like a camera, it never makes up for its own lateness with a burst.
            start = max(start, time.monotonic() - (index + 0.1) / RATE)
            time.sleep(max(0, start + index / RATE - time.monotonic()))
            stamp = time.monotonic_ns()
            for stream in (camerad.WIDE, camerad.ROAD):
                server.send(stream, frames[(index + stream) % len(frames)], index, stamp, stamp)
            sent.append(time.monotonic())
        lines = arrivals.result()

    times = {
        "step, decoding included": [line["step_ms"] for line, _ in lines],
        "from frame sent to result read": [1000 * (arrival - sent[line["frame_id"]]) for line, arrival in lines],
    }
    print(f"{count} frames sent at {(count - 1) / (sent[-1] - sent[0]):.2f} Hz, {count - len(lines)} dropped")
    for label, values in times.items():
        p50, p99, most = np.percentile(values, [50, 99, 100])
        print(f"{label}: p50 {p50:.1f} ms, p99 {p99:.1f} ms, max {most:.1f} ms")
    sys.exit(len(lines) != count)


if __name__ == "__main__":
    main()
