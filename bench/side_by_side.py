#!/usr/bin/env python3
"""Time modelc's whole step against OpenVINO, ONNX Runtime and tinygrad on the networks alone.

Each peer first tries its settings and keeps the fastest whose results are right. Then all take turns, in rounds, on the
same cores. A time is the median over rounds of each round's median; a ratio is the median of the rounds' ratios.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx

import reference
from modelc_cli import Modelc
from peers import SETTINGS
from workloads import Workload, add_workload_arguments, chosen_workloads, describe_machine

DEFAULT_MODELS = ["driving_supercombo", "split", "driving_stateful", "dmonitoring_model"]
TOLERANCE = 5e-4  # a peer is held to the accuracy that modelc is
SETTLE_SECONDS = 0.1  # for the threads of whoever ran last to stop spinning


class Peer:
    """A running peers.py."""

    def __init__(self, name: str, setting: str, threads: int, networks: list[Path]) -> None:
        self.setting = setting
        script = str(Path(__file__).with_name("peers.py"))
        command = [sys.executable, script, name, setting, str(threads), *map(str, networks)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def answer(self, key: str) -> float:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise ChildProcessError(f"stopped with status {self.process.wait()}")
        return json.loads(line)[key]

    def time(self, seconds: float) -> float:
        print(seconds, file=self.process.stdin, flush=True)
        return self.answer("ms")

    def close(self) -> None:
        if self.process.returncode is None:
            self.process.communicate()


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def without_idle_casts(model: onnx.ModelProto) -> onnx.ModelProto:
    """Widening leaves casts from float32 to float32, which a float32 export would not have."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info)}
    for node in model.graph.node:
        if node.op_type == "Cast" and types.get(node.input[0]) == onnx.helper.get_node_attr_value(node, "to"):
            node.op_type = "Identity"
            del node.attribute[:]
    return model


def float32_copy(path: Path, folder: Path) -> Path:
    """Writes the network widened to float32, with random inputs and the reference's outputs beside it."""
    copy, network, rng = folder / path.name, reference.Network(path), np.random.default_rng(0)
    feed = {
        name: (rng.integers(0, 256, shape) if network.dtypes[name] == np.uint8 else rng.normal(0, 0.05, shape))
        for name, shape in network.shapes.items()
    }
    feed = {name: value.astype(network.dtypes[name]) for name, value in feed.items()}
    reference.save(copy.with_suffix(".in.npz"), feed)
    reference.save(copy.with_suffix(".want.npz"), dict(zip(network.outputs, network.session.run(None, feed))))
    onnx.save(without_idle_casts(reference.as_float32(onnx.load(path))), copy)
    return copy


def take_turns(timers: dict[str, Callable[[float], float]], rounds: int, seconds: float) -> dict[str, list[float]]:
    """Each one's time in each round. The order is reversed every round, so that drift favours no one."""
    times: dict[str, list[float]] = {name: [] for name in timers}
    for index in range(rounds):
        for name in list(timers)[:: -1 if index % 2 else 1]:
            time.sleep(SETTLE_SECONDS)
            times[name].append(timers[name](seconds))
    return times


def best_peer(name: str, threads: int, networks: list[Path], seconds: float, stack: ExitStack) -> Peer | None:
    """Each setting meets the best so far, so that at most two copies of a big model are in memory."""
    best = None
    for setting in SETTINGS[name]:
        peer = Peer(name, setting, threads, networks)
        stack.callback(peer.close)
        try:
            if (error := peer.answer("error")) > TOLERANCE:
                raise ChildProcessError(f"has an error of {error:.1e}")
        except ChildProcessError as failure:
            note(f"  {name} ({setting}) is left out: it {failure}")
            peer.close()
            continue
        if best:
            times = take_turns({"old": best.time, "new": peer.time}, 3, seconds / 2)
            old, new = (statistics.median(times[key]) for key in ("old", "new"))
            note(f"  {name}: {old:.2f} ms ({best.setting}) against {new:.2f} ms ({setting})")
            best, loser = (peer, best) if new < old else (best, peer)
            loser.close()
        best = best or peer
    return best


def compare_on(
    modelc: Modelc, artifact: Path, networks: list[Path], threads: int, args: argparse.Namespace
) -> list[str]:
    """The cells of one row of the table."""

    def step_ms(steps: int) -> float:
        return modelc.bench(artifact, "--threads", threads, "--steps", steps)["step_ms"]["p50"]

    with ExitStack() as stack:
        peers = {name: peer for name in args.peers if (peer := best_peer(name, threads, networks, args.seconds, stack))}
        estimate = max(step_ms(3), 1e-3)
        timers: dict[str, Callable[[float], float]] = {"modelc": lambda s: step_ms(max(3, round(1e3 * s / estimate)))}
        times = take_turns(timers | {name: peer.time for name, peer in peers.items()}, args.rounds, args.seconds)

    ratios = {name: [theirs / ours for theirs, ours in zip(times[name], times["modelc"])] for name in peers}
    cells = [f"{statistics.median(times['modelc']):.2f}"]
    for name in args.peers:
        if name in peers:
            note(f"  {name} ran with: {peers[name].setting}")
            cells.append(f"{statistics.median(times[name]):.2f} ({statistics.median(ratios[name]):.2f}x)")
        else:
            cells.append("failed")
    if not ratios:
        return [*cells, ""]
    closest = min(ratios.values(), key=statistics.median)
    return [*cells, f"**{statistics.median(closest):.2f}x** ({min(closest):.2f} to {max(closest):.2f})"]


def rows(modelc: Modelc, workload: Workload, args: argparse.Namespace) -> list[str]:
    cores, result = sorted(os.sched_getaffinity(0)), []
    with tempfile.TemporaryDirectory() as folder:
        artifact = workload.compile(modelc, Path(folder))
        networks = [float32_copy(path, Path(folder)) for path in workload.networks]
        for threads in args.threads:
            note(f"{workload.name}, {threads} thread(s)")
            os.sched_setaffinity(0, cores[:threads])  # every contestant inherits it
            cells = [workload.name, str(threads), *compare_on(modelc, artifact, networks, threads, args)]
            os.sched_setaffinity(0, cores)
            result.append(f"| {' | '.join(cells)} |")
            note(result[-1])
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_workload_arguments(parser, DEFAULT_MODELS)
    parser.add_argument("--peers", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="of each turn")
    parser.add_argument("--avx2", action="store_true", help="hold modelc and OpenVINO to AVX2, and run no other peer")
    parser.add_argument("--beam", type=int, help="let tinygrad search for kernels this widely; slow")
    args = parser.parse_args()

    if max(args.threads) > len(os.sched_getaffinity(0)):
        parser.error(f"{max(args.threads)} threads need as many cores")
    os.environ["PYTHONPATH"] = str(Path(reference.__file__).parent)
    if args.avx2:
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
        args.compile_flags += ["--cpu", "x86-64-v3"]
        args.peers = ["openvino"]
    if args.beam:
        os.environ["BEAM"] = str(args.beam)

    modelc = Modelc(args.modelc, args.compile_flags)
    table = [row for workload in chosen_workloads(args) for row in rows(modelc, workload, args)]
    peers = [f"{name} {metadata.version(name)}" for name in args.peers]
    print(f"\n{describe_machine()}{', held to AVX2' if args.avx2 else ''}. Milliseconds a step, and modelc's lead.\n")
    print(f"| model | threads | modelc | {' | '.join(peers)} | against the best (range over rounds) |")
    print("|---" + "|---:" * (len(peers) + 3) + "|")
    print("\n".join(table))


if __name__ == "__main__":
    main()
