"""Calls the modelc program."""

import argparse
import json
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from reference import Arrays, Size, save

DEFAULT_BINARY = Path(__file__).resolve().parent.parent / "build" / "modelc"


class ModelcError(Exception):
    pass


def size_text(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


@dataclass(frozen=True)
class Modelc:
    binary: Path = DEFAULT_BINARY
    compile_flags: Sequence[str] = ()  # added to every compile, unless the call gives the same flag itself

    def with_flags(self, *flags: str) -> "Modelc":
        return Modelc(self.binary, [*self.compile_flags, *flags])

    def command(self, *arguments: object) -> list[str]:
        words = [str(argument) for argument in arguments]
        if words and words[0] in ("compile", "compile-warp"):
            overridden = False
            for word in self.compile_flags:
                overridden = word.split("=")[0] in words if word.startswith("--") else overridden
                words += [] if overridden else [word]
        return [str(self.binary), *words]

    def call(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
        """Whatever the exit status. `options` are subprocess.run's."""
        return subprocess.run(self.command(*arguments), capture_output=True, text=True, errors="replace", **options)

    def check(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
        result = self.call(*arguments, **options)
        if result.returncode != 0:
            raise ModelcError(f"{shlex.join(result.args)}\nexit status {result.returncode}: {result.stderr}")
        return result

    def run(self, artifact: Path, inputs: Arrays, camera: Size | None = None, threads: int | None = None) -> Arrays:
        flags = (["--camera", size_text(camera)] if camera else []) + (["--threads", str(threads)] if threads else [])
        with tempfile.TemporaryDirectory() as folder:
            given, got = Path(folder, "inputs.npz"), Path(folder, "outputs.npz")
            save(given, inputs)
            self.check("run", artifact, "--inputs", given, "--outputs", got, *flags)
            with np.load(got) as outputs:
                return dict(outputs)

    def bench(self, artifact: Path, *flags: object, **options: Any) -> dict[str, Any]:
        return json.loads(self.check("bench", artifact, "--json", *flags, **options).stdout)

    def inspect(self, path: Path) -> dict[str, Any]:
        return json.loads(self.check("inspect", path, "--json").stdout)


def add_modelc_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--modelc", type=Path, default=DEFAULT_BINARY, help="the program (default: build/modelc)")
    parser.add_argument("--compile-flags", type=shlex.split, default=[], help="as in --compile-flags='--cc clang'")
