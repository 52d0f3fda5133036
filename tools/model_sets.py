"""The sets of ONNX files that make one artifact: their compile flags, their inputs and their reference results."""

import glob
import math
import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx

import compare
import drive
import reference
import standins
from modelc_cli import size_text
from reference import Arrays, Size

COMMA_CAMERAS = ((1928, 1208), (1344, 760))

# For each set, openpilot's name for the file of each role. The flag of a role is --ROLE-onnx.
SETS = {
    "driving_supercombo": {"supercombo": "driving_supercombo"},
    "split": {"vision": "driving_vision", "policy": "driving_policy"},
    "multi_policy": {"vision": "driving_vision", "on_policy": "driving_on_policy", "off_policy": "driving_off_policy"},
    "driving_stateful": {"supercombo": "driving_stateful"},
    "supercombo": {"supercombo": "supercombo"},
    "dmonitoring_model": {"dm": "dmonitoring_model"},
    "big_driving_supercombo": {"supercombo": "big_driving_supercombo"},
}


def input_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    graph = onnx.load(path, load_external_data=False).graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs = (value for value in graph.input if value.name not in constants)
    return {value.name: tuple(max(d.dim_value, 1) for d in value.type.tensor_type.shape.dim) for value in inputs}


@dataclass(frozen=True)
class ModelSet:
    name: str
    files: dict[str, Path]  # by role
    frame_skip: int | None = None

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the inputs of all its networks."""
        return {name: shape for path in self.files.values() for name, shape in input_shapes(path).items()}

    @property
    def warp_size(self) -> Size:
        if "dm" in self.files:
            unit = math.isqrt(self.shapes["input_img"][1] // 6)  # the file has only the area; openpilot's is 3:2
            return 3 * unit, 2 * unit
        image = next(shape for name, shape in self.shapes.items() if "img" in name or name == "warped")
        return 2 * image[-1], 2 * image[-2]

    def file_flags(self) -> list[str]:
        return [word for role, path in self.files.items() for word in (f"--{role.replace('_', '-')}-onnx", str(path))]

    def flags(self) -> list[str]:
        """For `modelc compile` and for reference.py."""
        warp = ["--warp-to", size_text(self.warp_size)] if "dm" in self.files else []
        return self.file_flags() + warp + (["--frame-skip", str(self.frame_skip)] if self.frame_skip else [])

    def inputs(self, steps: int, camera: Size, seed: int = 0, packed: bool = False) -> Arrays:
        """A made-up drive, with small random values for inputs that drive.py does not know."""
        make = drive.cabin if "dm" in self.files else drive.drive
        arrays, rng = make(steps, camera, self.warp_size, seed, packed), np.random.default_rng(seed)
        for name, shape in self.shapes.items():
            is_history = "img" in name or name in ("features_buffer", "warped") or name.startswith(("desire", "state_"))
            if not is_history and (name not in arrays or arrays[name].shape[1:] != shape):
                arrays[name] = rng.normal(0, 0.1, (steps, *shape)).astype(np.float32)
        return arrays

    def reference(self, inputs: Arrays, camera: Size) -> Arrays:
        arguments = reference.parse([*self.flags(), "--camera", size_text(camera), "--inputs", "", "--outputs", ""])
        return reference.run(reference.make_step(arguments), inputs)

    def error(self, got: Arrays, want: Arrays) -> tuple[float, str]:
        """The worst relative error over steps and named slices, and where it is."""
        models = {"model" if role in ("supercombo", "dm") else role: path for role, path in self.files.items()}
        return compare.worst(got, want, models)

    def unchunked(self, folder: Path) -> "ModelSet":
        """The same set with any chunked file joined in `folder`, since the reference reads only whole files."""
        files = dict(self.files)
        for role, path in self.files.items():
            if parts := chunks(path):
                files[role] = folder / path.name
                with files[role].open("wb") as whole:
                    for part in parts:
                        with part.open("rb") as source:
                            shutil.copyfileobj(source, whole)
        return replace(self, files=files)


def chunks(path: Path) -> list[Path]:
    """In order. Empty for a file that is not chunked."""
    manifest = Path(f"{path}.chunkmanifest")
    if manifest.exists():
        count = int(manifest.read_text())
        return [Path(f"{path}.chunk{index:02}of{count:02}") for index in range(1, count + 1)]
    return [] if path.exists() else sorted(path.parent.glob(f"{glob.escape(path.name)}.chunk[0-9][0-9]"))


def in_folder(folder: Path, name: str) -> ModelSet:
    return ModelSet(name, {role: folder / f"{stem}.onnx" for role, stem in SETS[name].items()})


def is_present(models: ModelSet) -> bool:
    return all(
        path.exists() or Path(f"{path}.chunkmanifest").exists() or chunks(path) for path in models.files.values()
    )


def stand_ins(folder: Path, name: str, tiny: bool = False) -> ModelSet:
    """Writes those of the set's files that are not in `folder` yet."""
    models = in_folder(folder, name)
    for path in models.files.values():
        if not path.exists():
            # By way of a rename, so that an interrupted run leaves no cut file for the next to trust.
            standins.write(folder / "partial", path.stem, tiny=tiny)[0].rename(path)
            (folder / "partial").rmdir()
    return models
