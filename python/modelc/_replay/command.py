import argparse
import importlib.util
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from .._errors import Error
from .._program import inspect
from .job import Job, Options, result_names

Record = dict[str, Any]


def _number(kind: type, above: float = 0) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not above < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not {'positive' if above == 0 else 'finite'}")
        return kind(text)

    return number


def _absolute(text: str) -> Path:
    return Path(os.path.abspath(text.removesuffix(".chunkmanifest")))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("modelc-replay", description="Runs an artifact over recorded drives.")
    add = parser.add_argument
    add("artifact", type=_absolute, metavar="ARTIFACT", help="a driving or driver-monitoring model")
    add("paths", type=_absolute, metavar="PATH", nargs="+", help="a segment's folder, or any video")
    add("--output", type=_absolute, metavar="DIR", default="replay", help="gets a folder a PATH (default: replay)")
    angle, angles = _number(float, -math.inf), ("ROLL", "PITCH", "YAW")
    add("--rpy", type=angle, metavar=angles, nargs=3, default=(0.0, 0.0, 0.0), help="the calibration, in radians")
    add("--focal", type=_number(float), metavar="PIXELS", help="the focal length (default: by the frames' size)")
    add("--wide-focal", type=_number(float), metavar="PIXELS", help="the same, of ecamera.hevc")
    add("--right-hand-drive", action="store_true", help="sets traffic_convention")
    add("--frames", type=_number(int), metavar="N", help="stop each PATH after so many")
    add("--video", action="store_true", help="draw path, lane lines, road edges and lead over the frames")
    add("--against", type=_absolute, metavar="OTHER", help="report and plot how another artifact differs")
    add("--jobs", type=_number(int), metavar="N", help="PATHs at once, on Ray (default: one a core, if it is there)")
    add("--address", metavar="HOST:PORT", help="a Ray cluster that sees the same files")
    add("--threads", type=_number(int), metavar="N", help="for each PATH (default: its share of the cores)")
    return parser


def _is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def _require(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if not _is_installed(module)]:
        raise Error(f"missing {', '.join(missing)}: install modelc with its extra, as in pip install '.[{extra}]'")


def _check_artifacts(options: Options) -> None:
    counts = set()
    for artifact in filter(None, (options.artifact, options.against)):
        description = inspect(artifact)
        if description.get("model_type") in (None, "model", "warp"):
            raise Error(f"{artifact}: replay needs an artifact from --supercombo-onnx, --vision-onnx or --dm-onnx")
        counts.add(len(description["frames"]))
    if len(counts) > 1:
        raise Error("--against cannot compare a driving model with a driver-monitoring one")
    if options.video and counts == {1}:
        raise Error("--video draws only a driving model's outputs")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _run_here(jobs: Sequence[Job]) -> Iterator[tuple[Job, Record]]:
    from tqdm import tqdm

    from .segment import replay
    from .video import expected_frames

    for index, job in enumerate(jobs, 1):
        known = [expected_frames(job.source) if job.source.is_file() else None, job.options.frames]
        label = f"{job.folder.name} ({index} of {len(jobs)})"
        pause = 0.1 if sys.stderr.isatty() else 10
        total = min(filter(None, known), default=None)
        with tqdm(desc=label, total=total, unit=" frames", leave=False, mininterval=pause) as bar:
            record = replay(job, bar.update)
        yield job, record


def _run_on_ray(jobs: Sequence[Job], address: str | None, workers: int) -> Iterator[tuple[Job, Record]]:
    from tqdm import tqdm

    from . import cluster

    with tqdm(desc="on Ray", total=len(jobs), unit=" paths", leave=False) as bar:
        for result in cluster.run(jobs, address, workers):
            with tqdm.external_write_mode():
                yield result
            bar.update()


def _run(jobs: list[Job], arguments: argparse.Namespace) -> Iterator[tuple[Job, Record]]:
    workers = min(len(jobs), arguments.jobs or _cores())
    if workers > 1 and not _is_installed("ray"):
        print("modelc-replay: one at a time; pip install '.[ray]' runs them in parallel", file=sys.stderr)
    elif workers > 1 or (arguments.address and jobs):
        threads = arguments.threads or (1 if arguments.address else max(1, _cores() // workers))
        return _run_on_ray([replace(job, threads=threads) for job in jobs], arguments.address, workers)
    return _run_here(jobs)


def _report(job: Job, record: Record, remark: str = "") -> None:
    if "error" in record:
        source = "" if record["error"].startswith(str(job.source)) else f"{job.source}: "
        print(f"modelc-replay: error: {source}{record['error']}", file=sys.stderr)
        return
    print(f"{job.folder}: {record['frames']} frames{remark}", flush=True)
    for note in record["notes"]:
        print(f"modelc-replay: warning: {job.source}: {note}", file=sys.stderr)
    if difference := record.get("difference"):
        print(f"  {'head':<30}{'max':>11}{'rms':>11}{'relative':>11}{'worst step':>12}")
        for name, head in difference["heads"].items():
            print(f"  {name:<30}{head['max']:11.3g}{head['rms']:11.3g}{head['relative']:11.2g}{head['worst_step']:12}")
        if difference["not_compared"]:
            print(f"  not in both, or of two shapes: {', '.join(difference['not_compared'])}")


def _replay_all(arguments: argparse.Namespace) -> int:
    """The number of paths that failed."""
    _require("replay", "av", "PIL", "tqdm", "matplotlib")
    if arguments.address or (arguments.jobs or 1) > 1:
        _require("ray", "ray")
    options = Options(**{field.name: getattr(arguments, field.name) for field in fields(Options)})
    _check_artifacts(options)

    sources, jobs, failures = list(dict.fromkeys(arguments.paths)), [], 0
    for source, name in zip(sources, result_names(sources)):
        job = Job(source, arguments.output / name, options, arguments.threads or 0)
        try:
            record = job.finished_record()
        except (Error, OSError) as error:
            record, failures = {"error": str(error)}, failures + 1
        if record:
            _report(job, record, ", done earlier")
        else:
            jobs.append(job)
    for job, record in _run(jobs, arguments):
        _report(job, record)
        failures += "error" in record
    if failures and len(sources) > 1:
        print(f"modelc-replay: {failures} of {len(sources)} failed; a rerun tries only those", file=sys.stderr)
    return failures


def main() -> int:
    arguments = _parser().parse_args()
    try:
        return 1 if _replay_all(arguments) else 0
    except Error as error:
        print(f"modelc-replay: error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        print("modelc-replay: interrupted; a rerun resumes", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
