#!/usr/bin/env python3
"""Time modelc's whole step against OpenVINO, ONNX Runtime and tinygrad on the networks alone.

At fp32 every contestant computes in float32. Against `mixed`, a peer computes as it likes best. Each peer first tries
its settings and keeps the fastest. Then all take turns, in rounds, on the same cores. A time is the median over rounds
of each round's median; a ratio is the median of the rounds' ratios. The ratio of the quickest steps is given too,
since other work on the machine moves it least.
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
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import quantized
import reference
from model_sets import COMMA_CAMERAS
from modelc_cli import Modelc
from peers import OWN_PRECISION, SETTINGS, worst_error
from workloads import Workload, add_workload_arguments, chosen_workloads, describe_machine, random_feed

DEFAULT_MODELS = ["driving_supercombo", "split", "driving_stateful", "dmonitoring_model"]
FLOAT32_TOLERANCE = 5e-4  # a peer is held to the accuracy that modelc is
LOOSE_TOLERANCE = 0.5  # rules out only a setting whose results are no use at all
SETTLE_SECONDS = 0.1  # for the threads of whoever ran last to stop spinning

Turn = dict[str, float]  # the "p50" and the "min" of its steps, in milliseconds


@dataclass(frozen=True)
class Result:
    """Of one contestant. The lead is modelc's over it."""

    ms: float
    quickest_ms: float
    error: float
    leads: list[float]  # in each round
    setting: str = ""

    @property
    def lead(self) -> float:
        return statistics.median(self.leads)


@dataclass(frozen=True)
class Row:
    model: str
    precision: str
    threads: int
    results: dict[str, Result]  # by contestant; a peer that failed has none

    def cells(self, peers: list[str]) -> list[str]:
        ours = self.results["modelc"]
        cells = [self.model, self.precision, str(self.threads), f"{ours.ms:.2f}", f"{ours.error:.0e}"]
        for theirs in map(self.results.get, peers):
            cells += [f"{theirs.ms:.2f} ({theirs.lead:.2f}x)", f"{theirs.error:.0e}"] if theirs else ["failed", ""]
        others = [result for name, result in self.results.items() if name != "modelc"]
        if not others:
            return [*cells, "", ""]
        best = min(others, key=lambda result: result.lead)
        quickest = min(result.quickest_ms for result in others) / ours.quickest_ms
        return [*cells, f"**{best.lead:.2f}x** ({min(best.leads):.2f} to {max(best.leads):.2f})", f"{quickest:.2f}x"]


@dataclass(frozen=True)
class Race:
    """What the peers are given."""

    networks: list[Path]
    threads: int
    precision: str
    tolerance: float
    rate: float | None


class Peer:
    """A running peers.py."""

    def __init__(self, name: str, setting: str, race: Race) -> None:
        self.setting = setting
        self.error = np.inf
        script = str(Path(__file__).with_name("peers.py"))
        command = [sys.executable, script, name, setting, str(race.threads), *map(str, race.networks)]
        command += ["--rate", str(race.rate)] if race.rate else []
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def answer(self, key: str) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise ChildProcessError(f"stopped with status {self.process.wait()}")
        return json.loads(line)[key]

    def time(self, seconds: float) -> Turn:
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
    copy, network = folder / path.name, reference.Network(path)
    feed = random_feed(network, np.random.default_rng(0))
    reference.save(copy.with_suffix(".in.npz"), feed)
    reference.save(copy.with_suffix(".want.npz"), dict(zip(network.outputs, network.session.run(None, feed))))
    onnx.save(without_idle_casts(reference.as_float32(onnx.load(path))), copy)
    return copy


def modelc_error(modelc: Modelc, artifact: Path, workload: Workload, networks: list[Path]) -> float:
    """On the peers' inputs. An artifact that takes frames cannot be given those, and gets a made-up drive."""
    if models := workload.model_set:
        inputs = models.inputs(2, COMMA_CAMERAS[0])
        return worst_error(modelc.run(artifact, inputs, COMMA_CAMERAS[0]), models.reference(inputs, COMMA_CAMERAS[0]))
    feed, want = (dict(np.load(networks[0].with_suffix(suffix))) for suffix in (".in.npz", ".want.npz"))
    got = modelc.run(artifact, {name: value[None] for name, value in feed.items()})
    return worst_error({name: value[0] for name, value in got.items()}, want)


def take_turns(timers: dict[str, Callable[[float], Turn]], rounds: int, seconds: float) -> dict[str, list[Turn]]:
    """Each one's time in each round. The order is reversed every round, so that drift favours no one."""
    times: dict[str, list[Turn]] = {name: [] for name in timers}
    for index in range(rounds):
        for name in list(timers)[:: -1 if index % 2 else 1]:
            time.sleep(SETTLE_SECONDS)
            times[name].append(timers[name](seconds))
    return times


def median_ms(turns: list[Turn]) -> float:
    return statistics.median(turn["p50"] for turn in turns)


def best_peer(name: str, race: Race, seconds: float, stack: ExitStack) -> Peer | None:
    """Each setting meets the best so far, so that at most two copies of a big model are in memory."""
    best = None
    for setting in OWN_PRECISION.get(name, SETTINGS[name]) if race.precision == "mixed" else SETTINGS[name]:
        peer = Peer(name, setting, race)
        stack.callback(peer.close)
        try:
            peer.error = peer.answer("error")
            if peer.error > race.tolerance:
                raise ChildProcessError(f"has an error of {peer.error:.1e}")
        except ChildProcessError as failure:
            note(f"  {name} ({setting}) is left out: it {failure}")
            peer.close()
            continue
        if best:
            times = take_turns({"old": best.time, "new": peer.time}, 3, seconds / 2)
            old, new = (median_ms(times[key]) for key in ("old", "new"))
            note(f"  {name}: {old:.2f} ms ({best.setting}) against {new:.2f} ms ({setting})")
            best, loser = (peer, best) if new < old else (best, peer)
            loser.close()
        best = best or peer
    return best


def compare_on(modelc: Modelc, artifact: Path, error: float, race: Race, args: argparse.Namespace) -> dict[str, Result]:
    pace = ["--rate", race.rate] if race.rate else []

    def step_ms(steps: int) -> Turn:
        return modelc.bench(artifact, "--threads", race.threads, "--steps", steps, *pace)["step_ms"]

    with ExitStack() as stack:
        peers = {name: peer for name in args.peers if (peer := best_peer(name, race, args.seconds, stack))}
        estimate = max(step_ms(3)["min"], 1e3 / race.rate if race.rate else 1e-3)
        timers: dict[str, Callable[[float], Turn]] = {"modelc": lambda s: step_ms(max(3, round(1e3 * s / estimate)))}
        times = take_turns(timers | {name: peer.time for name, peer in peers.items()}, args.rounds, args.seconds)

    def result(name: str, its_error: float, setting: str = "") -> Result:
        leads = [theirs["p50"] / ours["p50"] for theirs, ours in zip(times[name], times["modelc"])]
        return Result(median_ms(times[name]), min(turn["min"] for turn in times[name]), its_error, leads, setting)

    for name, peer in peers.items():
        note(f"  {name} ran with: {peer.setting}")
    return {"modelc": result("modelc", error)} | {
        name: result(name, peer.error, peer.setting) for name, peer in peers.items()
    }


def table_line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def rows(modelc: Modelc, workload: Workload, args: argparse.Namespace) -> list[Row]:
    cores, result = sorted(os.sched_getaffinity(0)), []
    with tempfile.TemporaryDirectory() as folder:
        networks = [float32_copy(path, Path(folder)) for path in workload.networks]
        is_quantized = any(map(quantized.is_quantized, networks))
        for precision in args.precisions:
            artifact = workload.compile(modelc, Path(folder), "--precision", precision)
            error = modelc_error(modelc, artifact, workload, networks)
            # In a quantised model, values on a threshold fall either way in any runtime.
            is_strict = precision == "fp32" and not is_quantized
            for threads in args.threads:
                note(f"{workload.name}, {precision}, {threads} thread(s)")
                race = Race(
                    networks, threads, precision, FLOAT32_TOLERANCE if is_strict else LOOSE_TOLERANCE, args.rate
                )
                os.sched_setaffinity(0, cores[:threads])  # every contestant inherits it
                result.append(Row(workload.name, precision, threads, compare_on(modelc, artifact, error, race, args)))
                os.sched_setaffinity(0, cores)
                note(table_line(result[-1].cells(args.peers)))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_workload_arguments(parser, DEFAULT_MODELS)
    parser.add_argument("--peers", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--precisions", nargs="+", choices=("fp32", "mixed"), default=["fp32", "mixed"])
    parser.add_argument("--quantize", nargs="+", choices=quantized.FORMS, help="time int8 copies of the ONNX files")
    parser.add_argument("--rate", type=float, help="pace every contestant at so many steps a second")
    parser.add_argument("--json", type=Path, help="also write the results there, for chart.py")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="of each turn")
    parser.add_argument("--avx2", action="store_true", help="hold modelc and OpenVINO to AVX2, and run no other peer")
    parser.add_argument("--beam", type=int, help="let tinygrad search for kernels this widely; slow")
    args = parser.parse_args()

    if max(args.threads) > len(os.sched_getaffinity(0)):
        parser.error(f"{max(args.threads)} threads need as many cores")
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # for the peers
    if args.avx2:
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
        args.compile_flags += ["--cpu", "x86-64-v3"]
        args.peers = ["openvino"]
    if args.beam:
        os.environ["BEAM"] = str(args.beam)

    modelc = Modelc(args.modelc, args.compile_flags)
    with tempfile.TemporaryDirectory() as folder:
        workloads = chosen_workloads(args)
        if args.quantize:
            if any(workload.model_set for workload in workloads):
                parser.error("--quantize takes plain ONNX files: name them with --models")
            workloads = [quantized.copy_of(each, form, Path(folder)) for each in workloads for form in args.quantize]
        table = [row for workload in workloads for row in rows(modelc, workload, args)]

    peers = {name: f"{name} {metadata.version(name)}" for name in args.peers}
    machine = (
        describe_machine() + (", held to AVX2" if args.avx2 else "") + (f", at {args.rate:g} Hz" if args.rate else "")
    )
    print(f"\n{machine}. Milliseconds a step, modelc's lead, and each one's relative error.\n")
    contestants = [cell for name in ("modelc", *peers.values()) for cell in (name, "error")]
    leads = ["against the best (range over rounds)", "in the quickest steps"]
    print(table_line(["model", "precision", "threads", *contestants, *leads]))
    print("|---|---" + "|---:" * (len(contestants) + 3) + "|")
    print("\n".join(table_line(row.cells(args.peers)) for row in table))
    if args.json:
        args.json.write_text(json.dumps({"machine": machine, "peers": peers, "rows": list(map(asdict, table))}) + "\n")


if __name__ == "__main__":
    main()
