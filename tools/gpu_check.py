#!/usr/bin/env python3
"""Run tests/e2e and the stand-ins' checks and benchmarks on CUDA with a given modelc, and print the tables.

It builds nothing, and needs NVRTC, numpy, onnx, onnxruntime, pytest and pytest-xdist. Without PyTorch or
compute-sanitizer, what needs them is reported as not run. The exit status is 1 if a check fails; times are only
reported.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import model_sets
from model_sets import COMMA_CAMERAS, SETS
from modelc_cli import Modelc, ModelcError, add_modelc_arguments, size_text
from reference import Size, save

ROOT = Path(__file__).resolve().parent.parent
TOLERANCES = {"fp16": 1e-2, "fp32": 5e-4}
TIMED = ("driving_supercombo", "big_driving_supercombo", "dmonitoring_model")
STREAMS = {"driving_supercombo": 64, "big_driving_supercombo": 16}


@dataclass(frozen=True)
class Setup:
    modelc: Modelc
    models: Path
    scratch: Path
    jobs: int
    peer_modes: Sequence[str]

    def artifact(self, name: str, *flags: str) -> Path:
        path = self.scratch / "_".join((name, *flags))
        if not path.exists():
            self.modelc.check("compile", *model_sets.stand_ins(self.models, name).flags(), *flags, "--output", path)
        return path

    def at(self, precision: str, name: str) -> Path:
        return self.artifact(name, "--precision", precision)

    def timed(self, name: str, streams: int) -> Path:
        return self.at("fp16", name) if streams == 1 else self.artifact(name, "--streams", str(streams))


def table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (columns, ["---"] * len(columns), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def accuracy_row(setup: Setup, name: str, camera: Size) -> tuple[list[object], bool]:
    models, steps = model_sets.stand_ins(setup.models, name), 40 if name.startswith("big") else 140
    inputs = models.inputs(steps, camera)
    want, errors, repeats = models.reference(inputs, camera), {}, True
    for precision in TOLERANCES:
        got, again = (setup.modelc.run(setup.at(precision, name), inputs, camera) for _ in range(2))
        repeats &= all(got[output].tobytes() == again[output].tobytes() for output in got)
        errors[precision], _ = models.error(got, want)
    figures = (f"{error:.1e}" for error in errors.values())
    row: list[object] = [name, size_text(camera), steps, *figures, "yes" if repeats else "NO"]
    return row, repeats and all(error <= TOLERANCES[precision] for precision, error in errors.items())


def accuracy(setup: Setup) -> bool:
    slowest_first = list(reversed(SETS))
    with ProcessPoolExecutor(max(1, setup.jobs // 2)) as pool:
        list(pool.map(setup.at, *zip(*product(TOLERANCES, slowest_first))))
        rows, passed = zip(*pool.map(partial(accuracy_row, setup), *zip(*product(slowest_first, COMMA_CAMERAS))))
    errors = (f"{precision} error (limit {limit:.0e})" for precision, limit in TOLERANCES.items())
    table(("stand-in", "camera", "steps", *errors, "same bits twice"), rows)
    return all(passed)


def tests(setup: Setup) -> bool:
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--disable-warnings", "--target", "cuda"]
    pytest += ["--modelc", str(setup.modelc.binary)]
    # The driver starts one process at a time, and the tests of a file share their artifacts.
    together = ["tests/e2e", "-n", str(min(setup.jobs, 8)), "--dist", "loadfile"]
    runs = (together, ["tests/e2e/test_cuda.py", "-k", "test_alone"])
    return {subprocess.call(pytest + arguments, cwd=ROOT) for arguments in runs} == {0}


def sanitizer_row(setup: Setup, name: str, tool: str) -> tuple[list[object], bool]:
    inputs, outputs = (setup.scratch / f"{name}_{tool}_{side}.npz" for side in ("in", "out"))
    save(inputs, model_sets.stand_ins(setup.models, name).inputs(1, COMMA_CAMERAS[0]))
    command = setup.modelc.command("run", setup.at("fp16", name), "--inputs", inputs, "--outputs", outputs)
    sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
    result = subprocess.run(sanitizer + command, capture_output=True, text=True)
    summary = re.findall(r"\w+ SUMMARY: .*", result.stdout)
    if result.returncode != 0:
        print(result.stdout[:2000], result.stderr[:2000])
    return [name, tool, result.returncode, summary[-1] if summary else "no summary"], result.returncode == 0


def sanitizers(setup: Setup) -> bool:
    if not shutil.which("compute-sanitizer"):
        print("not run: compute-sanitizer is not installed")
        return True
    for name in TIMED:
        setup.at("fp16", name)
    with ProcessPoolExecutor(setup.jobs) as pool:
        rows, passed = zip(*pool.map(partial(sanitizer_row, setup), *zip(*product(TIMED, ("memcheck", "racecheck")))))
    table(("stand-in", "tool", "exit status", "result"), rows)
    return all(passed)


def peak_megabytes(setup: Setup, artifact: Path) -> float:
    """Of resident host memory, while it loads and runs."""
    command, kibibytes = setup.modelc.command("bench", artifact, "--steps", "10", "--rate", "20"), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peaks = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            kibibytes = int(peaks[0]) if peaks else kibibytes
            time.sleep(0.02)
    return kibibytes * 1024 / 1e6


class Peer:
    """PyTorch on one stand-in, with a process for each mode. All of them compile at once, and are timed in turn."""

    def __init__(self, setup: Setup, name: str, batch: int) -> None:
        command = [sys.executable, str(ROOT / "bench" / "torch_peer.py"), str(setup.models / f"{name}.onnx")]
        environment, pipe = os.environ | {"PYTHONPATH": f"{ROOT}/tools"}, subprocess.PIPE
        self.processes = [
            subprocess.Popen(
                [*command, mode, "--batch", str(batch), "--wait"], stdin=pipe, stdout=pipe, text=True, env=environment
            )
            for mode in setup.peer_modes
        ]

    def wait_until_ready(self) -> None:
        for process in self.processes:
            assert process.stdout is not None
            next((line for line in process.stdout if line == "ready\n"), None)

    def times(self) -> list[str]:
        """Without torch.compile, and then in each mode."""
        found = (re.findall(r": ([\d.]+) ms", process.communicate()[0]) for process in self.processes)
        eager, compiled = zip(*(times if len(times) == 2 else ["not run"] * 2 for times in found))
        return [eager[0], *compiled]

    def close(self) -> None:
        for process in self.processes:
            with process:
                process.kill()


def peer_columns(setup: Setup) -> list[str]:
    return ["PyTorch ms", *(f"torch.compile {mode} ms" for mode in setup.peer_modes)]


def speed(setup: Setup, peers: dict[str, Peer]) -> None:
    rows = []
    for name in TIMED:
        artifact = setup.timed(name, 1)
        report = setup.modelc.bench(artifact, "--steps", 1000)
        times = [report[key]["p50"] for key in ("network_ms", "step_ms", "enqueue_ms")] + [report["step_ms"]["p99"]]
        costs = (f"{report['load_ms']:.0f}", f"{peak_megabytes(setup, artifact):.0f}")
        rows.append([name, report["kernels"], *peers[name].times(), *(f"{ms:.3f}" for ms in times), *costs])
    times_columns = (*peer_columns(setup), "network_ms", "step_ms", "enqueue_ms", "step p99")
    table(("stand-in", "kernels", *times_columns, "load ms", "host MB"), rows)
    on_cpu = setup.modelc.bench(setup.artifact(TIMED[0], "--warp-target", "cpu"), "--steps", 1000)
    print(f"\n{TIMED[0]} with --warp-target cpu: step_ms {on_cpu['step_ms']['p50']:.3f}")


def streams(setup: Setup, peers: dict[str, Peer]) -> None:
    rows = []
    for name, count in STREAMS.items():
        report = setup.modelc.bench(setup.timed(name, count), "--steps", 200)
        rates = (f"{report[key]:.0f}" for key in ("network_steps_per_s", "steps_per_s"))
        rows.append([name, count, *peers[name].times(), f"{report['network_ms']['p50']:.3f}", *rates])
    times_columns = (*peer_columns(setup), "network_ms", "network_steps_per_s", "steps_per_s")
    table(("stand-in", "streams", *times_columns), rows)


CHECKS = {check.__name__: check for check in (accuracy, tests, sanitizers)}
BENCHMARKS = {"speed": (speed, dict.fromkeys(TIMED, 1)), "streams": (streams, STREAMS)}  # with each stand-in's batch
PARTS = [*CHECKS, *BENCHMARKS]


def benchmarks(setup: Setup, parts: Sequence[str]) -> bool:
    """Both sides of all parts are compiled first, so that nothing else runs while one is timed."""
    cases = [case for part in parts for case in BENCHMARKS[part][1].items()]
    with ExitStack() as running:
        peers = {case: running.enter_context(closing(Peer(setup, *case))) for case in cases}
        with ThreadPoolExecutor() as pool:
            list(pool.map(setup.timed, *zip(*cases)))
        for peer in peers.values():
            peer.wait_until_ready()
        for part in parts:
            measure, batches = BENCHMARKS[part]
            measure(setup, {name: peers[name, batch] for name, batch in batches.items()})
            print()
    return True


def jobs_of(parts: Sequence[str]) -> dict[str, Callable[[Setup], bool]]:
    timed = [part for part in BENCHMARKS if part in parts]
    jobs: dict[str, Callable[[Setup], bool]] = {name: check for name, check in CHECKS.items() if name in parts}
    return jobs | ({" and ".join(timed): partial(benchmarks, parts=timed)} if timed else {})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_modelc_arguments(parser)
    parser.add_argument("--folder", type=Path, default=Path("build/models"), help="where the stand-ins are kept")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument(
        "--peer-modes", nargs="+", default=["default"], help="of torch.compile, such as max-autotune-no-cudagraphs"
    )
    args = parser.parse_args()

    modelc, failed = Modelc(args.modelc.resolve(), ["--target", "cuda", *args.compile_flags]), []
    devices = [line for line in modelc.check("devices").stdout.splitlines() if line.startswith("cuda")]
    print("\n".join(devices) or "There is no CUDA device here.", flush=True)
    if not devices:
        return 1
    for name in SETS:
        model_sets.stand_ins(args.folder, name)
    with tempfile.TemporaryDirectory() as scratch:
        for name, job in jobs_of(args.parts).items():
            print(f"\n## {name}\n", flush=True)
            start = time.monotonic()
            try:
                passed = job(Setup(modelc, args.folder.resolve(), Path(scratch), args.jobs, args.peer_modes))
            except ModelcError as error:
                print(error)
                passed = False
            print(f"\n{name} took {time.monotonic() - start:.0f} s", flush=True)
            failed += [] if passed else [name]
    print(f"\nFAILED: {', '.join(failed)}" if failed else "\npassed")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
