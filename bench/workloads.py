"""What the benchmarks run: sets of stand-ins, and plain ONNX files."""

import argparse
import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

import model_sets
from modelc_cli import Modelc, add_modelc_arguments


@dataclass(frozen=True)
class Workload:
    name: str
    networks: list[Path]
    flags: list[str]  # of `modelc compile`; none for a plain ONNX file

    def compile_arguments(self, artifact: Path) -> list[object]:
        return ["compile", *self.flags, "--output", artifact] if self.flags else ["compile", *self.networks, artifact]

    def compile(self, modelc: Modelc, folder: Path) -> Path:
        artifact = folder / f"{self.name}.mdlc"
        modelc.check(*self.compile_arguments(artifact))
        return artifact


def add_workload_arguments(parser: argparse.ArgumentParser, default: list[str]) -> None:
    add_modelc_arguments(parser)
    names = ", ".join(model_sets.SETS)
    parser.add_argument("--models", nargs="*", default=default, metavar="M", help=f"ONNX files, or any of {names}")
    parser.add_argument("--data", type=Path, help="also every ONNX file in this folder's models/")
    parser.add_argument("--folder", type=Path, help="where the stand-ins are kept (default: build/models)")
    parser.add_argument("--tiny", action="store_true", help="tiny stand-ins, to try the benchmark itself")


def chosen_workloads(args: argparse.Namespace) -> list[Workload]:
    folder = args.folder or Path("build/models/tiny" if args.tiny else "build/models")
    workloads = []
    for name in args.models + (sorted(args.data.glob("models/*.onnx")) if args.data else []):
        if name in model_sets.SETS:
            models = model_sets.stand_ins(folder, name, args.tiny)
            workloads.append(Workload(name, list(models.files.values()), models.flags()))
        elif Path(name).is_file():
            workloads.append(Workload(Path(name).stem, [Path(name)], []))
        else:
            raise SystemExit(f"{name} is neither a file nor one of {', '.join(model_sets.SETS)}")
    return workloads


def describe_machine() -> str:
    text = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", text)
    vectors = next((name for flag, name in (("avx512f", "AVX-512"), ("avx2", "AVX2")) if flag in text), None)
    return f"{name[1] if name else 'CPU'} ({vectors or platform.machine()}), {len(os.sched_getaffinity(0))} cores"
