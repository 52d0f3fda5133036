"""An SCons tool: `env.Tool(modelc.scons.generate)` adds `env.ModelcModels(folder)`. See docs/migration.md."""

import os
import platform
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from SCons.Action import Action
from SCons.Errors import BuildError, UserError

from .._arrays import Size
from .._errors import Error
from .._files import content_files
from .._program import PROGRAM
from ._plan import Job, models_in, plan, write_metadata
from ._settings import Settings

__all__ = ["exists", "generate"]


def _this_arch() -> str:
    """By the names of openpilot's SConstruct."""
    if platform.system() == "Darwin":
        return "Darwin"
    return "larch64" if platform.machine() == "aarch64" and os.path.isfile("/TICI") else platform.machine()


def _warn(message: str) -> None:
    print(f"modelc: warning: {message}", file=sys.stderr)


def _build(target: list[Any], source: list[Any], env: Any) -> BuildError | None:
    job: Job = env["MODELC_JOB"]
    stash = {} if job.build is write_metadata else {"stash": env["MODELC_STASH"]}
    try:
        job.build(output=Path(target[0].abspath), **job.models, **job.options, **stash)
    except Error as error:
        return BuildError(target[0], str(error))
    return None


def _add(env: Any, folder: Any, job: Job, stash: str | None) -> Any:
    sources = [folder.File(file.name) for path in job.models.values() for file in content_files(path)]
    action = Action(_build, "modelc $TARGET")
    nodes = env.Command(folder.File(job.name), sources, action, MODELC_JOB=job, MODELC_STASH=stash)
    env.Depends(nodes, [env.File(str(PROGRAM)), env.Value(repr((list(job.models), job.options)))])
    env.Precious(nodes)  # modelc replaces a file only on success, so SCons must not delete it first
    return nodes


def _modelc_models(
    env: Any,
    folder: Any,
    *,
    arch: str | None = None,
    settings: Mapping[str, str] = os.environ,
    cameras: Sequence[Size] = ((1928, 1208), (1344, 760)),
    dm_size: Size = (1440, 960),
) -> list[Any]:
    directory = env.Dir(folder)
    path = Path(directory.srcnode().abspath)
    if not path.is_dir():
        raise UserError(f"modelc: the models folder {path} does not exist")
    try:
        parsed = Settings({key: str(value) for key, value in settings.items()}, arch or _this_arch())
    except Error as error:
        raise UserError(f"modelc: {error}") from None
    big = models_in(path, "big_")
    if big and not parsed.big_device:
        names = ", ".join(model.name for model in big.values())
        _warn(f"skipping {names}: name a GPU for big models, as in BIG_DEV=CUDA or BIG_DEV=CL:1")
    if not big and not models_in(path, ""):
        _warn(f"{path} holds none of openpilot's ONNX models")
    return [node for job in plan(path, parsed, cameras, dm_size) for node in _add(env, directory, job, parsed.stash)]


def generate(env: Any) -> None:
    env.AddMethod(_modelc_models, "ModelcModels")


def exists(env: Any) -> bool:
    return PROGRAM.is_file()
