"""What to build from a folder of models. Nothing here knows SCons."""

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._arrays import Size
from .._files import content_files
from .._program import compile, compile_warp, inspect
from ._settings import Settings

# The keyword of compile() under which each file is compiled alone. "model" is a plain network, without warp or history.
_ROLES = {
    "supercombo": "supercombo_onnx",
    "driving_supercombo": "supercombo_onnx",
    "driving_vision": "model",
    "driving_policy": "model",
    "driving_on_policy": "model",
    "driving_off_policy": "model",
    "dmonitoring_model": "dm_onnx",
}


@dataclass(frozen=True)
class Job:
    """`build(output=..., **models, **options)` writes the file `name`."""

    name: str
    build: Callable[..., None]
    models: dict[str, Path] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)


def write_metadata(*, output: Path, model: Path) -> None:
    content = pickle.dumps(inspect(model)["metadata"]["model"], protocol=4)
    partial = output.with_name(f"{output.name}.tmp{os.getpid()}")
    try:
        partial.write_bytes(content)
        partial.replace(output)
    finally:
        partial.unlink(missing_ok=True)


def models_in(folder: Path, prefix: str) -> dict[str, Path]:
    paths = {name: folder / f"{prefix}{name}.onnx" for name in _ROLES}
    return {name: path for name, path in paths.items() if content_files(path)}


def _fused_models(found: dict[str, Path]) -> dict[str, Path]:
    """A folder may keep an older driving_policy beside the on-policy network that replaced it."""
    main = "on_policy" if "driving_on_policy" in found else "policy"
    if "driving_vision" not in found or f"driving_{main}" not in found:
        return {}
    roles = ("vision", main, "off_policy")
    return {f"{role}_onnx": found[f"driving_{role}"] for role in roles if f"driving_{role}" in found}


def _model_jobs(folder: Path, prefix: str, settings: Settings, cameras: Sequence[Size], dm_size: Size) -> Iterator[Job]:
    found, big = models_in(folder, prefix), bool(prefix)
    for name, path in found.items():
        role = _ROLES[name]
        options = settings.network_options(big=big, warps=role != "model", fused=False)
        if role != "model":
            options["camera_resolutions"] = cameras
        if role == "dm_onnx":
            options["warp_to"] = dm_size
        yield Job(f"{prefix}{name}.mdlc", compile, {role: path}, options)
        yield Job(f"{prefix}{name}_metadata.pkl", write_metadata, {"model": path})
    if fused := _fused_models(found):
        options = settings.network_options(big=big, warps=True, fused=True)
        options |= {"camera_resolutions": cameras, "image_history_pipeline": "warp"}
        yield Job(f"{prefix}driving_fused.mdlc", compile, fused, options)


def plan(folder: Path, settings: Settings, cameras: Sequence[Size], dm_size: Size) -> list[Job]:
    jobs = list(_model_jobs(folder, "", settings, cameras, dm_size))
    if settings.big_device:
        jobs += _model_jobs(folder, "big_", settings, cameras, dm_size)
    for width, height in cameras:
        options = settings.warp_options() | {"camera_resolution": (width, height), "warp_to": dm_size}
        jobs.append(Job(f"dm_warp_{width}x{height}.mdlc", compile_warp, options=options))
    return jobs
