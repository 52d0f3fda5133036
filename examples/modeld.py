#!/usr/bin/env python3
"""A small modeld: runs a driving artifact on camerad's frames, and prints a line of JSON for each pair.

It needs modelc and comma's VisionIPC (pip install msgq-ipc). A car would supply speed, desire and calibration.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from msgq.visionipc import VisionIpcClient

import modelc
from modelc.openpilot import Camera, ModelState, comma_camera, get_action, warp_matrix

ROAD, WIDE = 0, 2  # camerad's streams
PAIR_WINDOW_NS = 25_000_000
ACTION_T = (0.275, 0.525)


class Picture(NamedTuple):
    buffer: Any  # a VisionBuf: the camera's own memory, which it overwrites when its ring comes round
    stream: int
    frame_id: int
    start_ns: int


def pictures(server: str, stream: int, timeout_s: float, newest_only: bool) -> Iterator[Picture]:
    """Connects at once. The pictures end when the camera has been silent for `timeout_s`, or has restarted."""
    client = VisionIpcClient(server, stream, newest_only)
    client.connect(True)

    def receive() -> Iterator[Picture]:
        while (buffer := client.recv(round(1000 * timeout_s))) is not None:
            yield Picture(buffer, stream, client.frame_id, client.timestamp_sof)

    return receive()


def pairs(roads: Iterator[Picture], wides: Iterator[Picture]) -> Iterator[tuple[Picture, Picture]]:
    """Pictures that were begun together. One whose partner was lost is passed over."""
    with suppress(StopIteration):
        while True:
            road, wide = next(roads), next(wides)
            while abs(road.start_ns - wide.start_ns) >= PAIR_WINDOW_NS:
                if road.start_ns < wide.start_ns:
                    road = next(roads)
                else:
                    wide = next(wides)
            yield road, wide


def connect(server: str, timeout_s: float) -> Iterator[tuple[Picture, Picture]]:
    """With only one camera, both pictures of a pair are its own."""
    deadline = time.monotonic() + timeout_s
    while not (streams := VisionIpcClient.available_streams(server, False) & {ROAD, WIDE}):
        if time.monotonic() > deadline:
            sys.exit(f"modeld: no server {server!r} with a road or wide camera came up within {timeout_s:g} s")
        time.sleep(0.1)
    # A step that runs late then loses frames, and does not fall ever further behind.
    first = pictures(server, min(streams), timeout_s, newest_only=True)
    if len(streams) == 1:
        return ((picture, picture) for picture in first)
    return pairs(first, pictures(server, WIDE, timeout_s, newest_only=False))


def calibrate(state: ModelState, road: Picture, wide: Picture, args: argparse.Namespace) -> dict[str, Any]:
    *_, rows, columns = state.model.read_warped().shape
    transforms = {}
    for name, picture, focal in zip(("img", "big_img"), (road, wide), args.focal or (None, None)):
        size = picture.buffer.width, picture.buffer.height
        camera = Camera(*size, focal) if focal else comma_camera(size, "wide" if picture.stream == WIDE else "road")
        transforms[name] = warp_matrix(camera, args.rpy, big=name == "big_img", model_size=(2 * columns, 2 * rows))
    return transforms


def drive(args: argparse.Namespace) -> None:
    state = ModelState(args.artifact, big=args.big, threads=args.threads)
    inputs = {
        "desire": np.zeros(8, np.float32),
        "traffic_convention": np.array([1, 0], np.float32),
        "action_t": np.array(ACTION_T, np.float32),
        "lateral_control_params": np.array([args.speed, 0.2], np.float32),
    }
    cameras = connect(args.server, args.timeout)
    print("modeld: ready", file=sys.stderr, flush=True)

    transforms, action, last_id, total, total_dropped = None, None, None, 0, 0
    for road, wide in islice(cameras, args.frames):
        transforms = transforms or calibrate(state, road, wide, args)
        dropped = 0 if last_id is None else max(0, road.frame_id - last_id - 1)
        last_id, total, total_dropped = road.frame_id, total + 1, total_dropped + dropped

        start = time.perf_counter()
        outputs = state.run({"img": road.buffer, "big_img": wide.buffer}, transforms, inputs, prepare_only=False)
        assert outputs is not None
        action = get_action(outputs, args.speed, ACTION_T, action, behavior_version=state.model.behavior_version)
        line = {"frame_id": road.frame_id, "wide_frame_id": wide.frame_id, "dropped": dropped, **action._asdict()}
        line["step_ms"] = 1000 * (time.perf_counter() - start)
        print(json.dumps(line | {head: outputs[head][0].tolist() for head in args.heads}), flush=True)
    print(f"modeld: {total} frames, {total_dropped} dropped", file=sys.stderr)
    if total != args.frames:
        sys.exit("modeld: the cameras stopped")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("artifact")
    add("--big", help="an artifact to run for as long as it works")
    add("--server", default="camerad")
    add("--rpy", type=float, nargs=3, default=(0, 0, 0), help="the calibration, in radians")
    add("--focal", type=float, nargs=2, metavar=("ROAD", "WIDE"), help="in pixels, for cameras that are not comma's")
    add("--speed", type=float, default=20, help="in m/s")
    add("--threads", type=int, default=0)
    add("--frames", type=int, help="stop after so many")
    add("--timeout", type=float, default=10, help="seconds to wait for the cameras")
    add("--heads", nargs="+", default=(), help="decoded outputs to print too, such as plan")
    try:
        drive(parser.parse_args())
    except modelc.Error as error:
        sys.exit(f"modeld: {error}")


if __name__ == "__main__":
    main()
