#!/usr/bin/env python3
"""Measure compile time and memory, load time, resident memory, and jitter at 20 Hz.

Memory is the peak resident size of the largest single process. Files are in the page cache. The last columns
give the quickest step back to back, paced, and paced while loops of the lowest priority keep every core from idling.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from modelc_cli import Modelc, ModelcError
from workloads import Workload, add_workload_arguments, chosen_workloads, describe_machine

COLUMNS = (
    "model",
    "ONNX MB",
    "artifact MB",
    "kernels",
    "compile s",
    "compile MB",
    "load ms",
    "first step ms",
    "run MB",
    "paced p50 ms",
    "paced p99 ms",
    "p99/p50",
    "cores busy",
    "awake p50 ms",
    "burst min ms",
    "paced min ms",
    "awake min ms",
)


@dataclass(frozen=True)
class Usage:
    output: str
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure(command: list[str]) -> Usage:
    # Through GNU time, because a child of this process would start with this process's peak as its own.
    result = subprocess.run(["time", "-f", "\n%e %U %S %M", *command], capture_output=True, text=True)
    if result.returncode != 0:
        raise ModelcError(result.stderr)
    seconds, user, system, kibibytes = map(float, result.stderr.splitlines()[-1].split())
    return Usage(result.stdout, seconds, user + system, kibibytes * 1024 / 1e6)


@contextmanager
def cores_kept_awake() -> Iterator[None]:
    with ExitStack() as stack:
        for core in os.sched_getaffinity(0):
            loop = ["taskset", "-c", str(core), "chrt", "--idle", "0", "sh", "-c", "while :; do :; done"]
            stack.callback(stack.enter_context(subprocess.Popen(loop)).kill)
        yield


def row(modelc: Modelc, workload: Workload, args: argparse.Namespace) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        artifact = Path(folder, "model.mdlc")
        compiling = measure(modelc.command(*workload.compile_arguments(artifact)))
        bench = modelc.command("bench", artifact, "--json", *(["--threads", args.threads] if args.threads else []))
        starts = [json.loads(measure([*bench, "--steps", "1"]).output) for _ in range(5)]
        bench += ["--steps", str(args.steps)]
        burst, paced = measure(bench), measure([*bench, "--rate", "20"])
        with cores_kept_awake():
            awake = measure([*bench, "--rate", "20"])
        artifact_bytes = artifact.stat().st_size
    steps = json.loads(paced.output)["step_ms"]
    return [
        workload.name,
        f"{sum(path.stat().st_size for path in workload.networks) / 1e6:.0f}",
        f"{artifact_bytes / 1e6:.0f}",
        str(starts[0]["kernels"]),
        f"{compiling.seconds:.1f}",
        f"{compiling.megabytes:.0f}",
        *(f"{statistics.median(start[key] for start in starts):.1f}" for key in ("load_ms", "first_step_ms")),
        f"{paced.megabytes:.0f}",
        f"{steps['p50']:.2f}",
        f"{steps['p99']:.2f}",
        f"{steps['p99'] / steps['p50']:.2f}",
        f"{paced.cpu_seconds / paced.seconds:.2f}",
        f"{json.loads(awake.output)['step_ms']['p50']:.2f}",
        *(f"{json.loads(run.output)['step_ms']['min']:.2f}" for run in (burst, paced, awake)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_workload_arguments(parser, ["driving_supercombo", "dmonitoring_model"])
    parser.add_argument("--threads", type=int, help="default: modelc's own choice")
    parser.add_argument("--steps", type=int, default=400, help="paced at 20 Hz")
    args = parser.parse_args()

    modelc = Modelc(args.modelc, args.compile_flags)
    print(f"{describe_machine()}\n\n| {' | '.join(COLUMNS)} |\n|---" + "|---:" * (len(COLUMNS) - 1) + "|")
    for workload in chosen_workloads(args):
        print(f"| {' | '.join(row(modelc, workload, args))} |", flush=True)


if __name__ == "__main__":
    main()
