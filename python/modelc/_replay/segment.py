"""Replays one segment or video into a folder that appears whole or not at all."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, Literal

import av
import numpy as np

from .._arrays import Array, Frame
from .._errors import Error
from ..openpilot import Camera, comma_camera
from ..openpilot._calibration import projection
from . import video
from .drawing import draw_outputs
from .driver import Driver
from .job import DRIVER, RECORD, ROAD, WIDE, Job, Options

Lens = Literal["road", "wide", "driver"]

_EON_SIZE, _EON_FOCAL = (1164, 874), 910.0
_MOST_UNPAIRED_FRAMES = 2  # the cameras' encoders need not stop together


def _videos(source: Path, frame_count: int) -> dict[Lens, Path]:
    if not source.exists():
        raise Error(f"{source}: no such file or folder")
    lens: Lens = "driver" if frame_count == 1 else "road"
    if not source.is_dir():
        return {"wide" if lens == "road" and source.name == WIDE else lens: source}
    first = source / (DRIVER if frame_count == 1 else ROAD)
    if not first.exists():
        raise Error(f"{source}: the folder has no {first.name}; for a route, give its segments' folders")
    return {lens: first, "wide": source / WIDE} if lens == "road" and (source / WIDE).exists() else {lens: first}


def _camera(frame: Frame, lens: Lens, options: Options, notes: list[str]) -> Camera:
    size = frame.width, frame.height
    flag, given = ("--wide-focal", options.wide_focal) if lens == "wide" else ("--focal", options.focal)
    if given:
        return Camera(*size, given)
    try:
        return comma_camera(size, lens)
    except Error:
        focal = (_EON_FOCAL / _EON_SIZE[0] if lens == "road" else 0.3) * frame.width
    if (size, lens) != (_EON_SIZE, "road"):
        notes.append(f"guessed a focal length of {focal:.0f} pixels for {size[0]}x{size[1]}; {flag} sets it")
    return Camera(*size, focal)


def _together(streams: list[Iterator[Frame]], paths: list[Path]) -> Iterator[list[Frame]]:
    unpaired = 0
    for count, row in enumerate(zip_longest(*streams)):
        if all(row):
            yield list(row)
        elif (unpaired := unpaired + 1) > _MOST_UNPAIRED_FRAMES:
            short = paths[row.index(None)]
            raise Error(f"{short}: it ends after {count + 1 - unpaired} frames, and the other camera goes on")


def _save(path: Path, arrays: dict[str, Array]) -> None:
    np.savez(path, **arrays)  # type: ignore[arg-type]  # a head could be named like one of savez's options


def _write_results(job: Job, folder: Path, on_frame: Callable[[], object]) -> dict[str, Any]:
    options = job.options
    record: dict[str, Any] = {"request": job.request(), "frames": 0, "notes": []}
    with ExitStack() as stack:
        drivers = []
        for artifact in filter(None, (options.artifact, options.against)):
            drivers.append(Driver(artifact, options, job.threads))
            stack.enter_context(drivers[-1].model)
        videos = _videos(job.source, drivers[0].model.frame_count)
        if job.source.is_dir() and list(videos) == ["road"]:
            record["notes"].append(f"there is no {WIDE}, so the road camera stands in for the wide one")
        streams = [stack.enter_context(closing(video.read_frames(path))) for path in videos.values()]
        rows = islice(_together(list(streams), list(videos.values())), options.frames)
        first = next(rows)
        cameras = [_camera(frame, lens, options, record["notes"]) for frame, lens in zip(first, videos)]
        # With one camera, both of a driving model's images come from it.
        for driver in drivers:
            driver.look_through([cameras[0], cameras[-1]])
        if options.video:
            append = stack.enter_context(video.write_video(folder / "overlay.mp4", first[0].width, first[0].height))

        for frames in chain([first], rows):
            outputs = [driver.step([frames[0], frames[-1]]) for driver in drivers]
            if options.video:
                image = video.to_image(frames[0])
                draw_outputs(image, outputs[0], projection(cameras[0], options.rpy))
                append(image)
            record["frames"] += 1
            on_frame()

    ours = drivers[0].results()
    _save(folder / "outputs.npz", ours)
    if options.against:
        from . import difference  # Matplotlib takes a second to load

        theirs = drivers[1].results()
        _save(folder / "against.npz", theirs)
        record["difference"] = difference.summarize(ours, theirs)
        title = f"{job.folder.name}: {options.artifact.name} against {options.against.name}"
        difference.plot(ours, theirs, title, folder / "difference.png")
    record["written"] = sorted(file.name for file in folder.iterdir())
    (folder / RECORD).write_text(json.dumps(record, indent=1) + "\n")
    return record


def _publish(partial: Path, folder: Path, written: list[str]) -> None:
    for name in (*written, RECORD):
        with (partial / name).open("rb") as file:
            os.fsync(file.fileno())
    if folder.exists():
        # Whatever else the user keeps with the older results stays.
        older = {*json.loads((folder / RECORD).read_text()).get("written", ()), RECORD}
        shutil.copytree(folder, partial, symlinks=True, dirs_exist_ok=True, ignore=_named(folder, older | {*written}))
        folder.rename(partial.with_name("older"))
    partial.rename(folder)


def _named(top: Path, names: set[str]) -> Callable[[Any, list[str]], set[str]]:
    return lambda folder, _: names if Path(folder) == top else set()


def replay(job: Job, on_frame: Callable[[], object] = lambda: None) -> dict[str, Any]:
    """The job's record, or {"error": MESSAGE}, in which case older results are as they were."""
    try:
        job.folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=job.folder.parent) as scratch:
            partial = Path(scratch, "results")
            partial.mkdir()
            record = _write_results(job, partial, on_frame)
            _publish(partial, job.folder, record["written"])
            return record
    except (Error, OSError, av.FFmpegError) as error:
        return {"error": str(error)}
