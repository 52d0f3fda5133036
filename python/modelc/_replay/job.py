"""What one replay is asked to do, and where its results go. Needs none of the optional packages."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .. import __version__
from .._errors import Error
from .._files import content_files

RECORD = "replay.json"
ROAD, WIDE, DRIVER = "fcamera.hevc", "ecamera.hevc", "dcamera.hevc"


@dataclass(frozen=True)
class Options:
    """All that decides the results."""

    artifact: Path
    against: Path | None
    rpy: Sequence[float]
    focal: float | None
    wide_focal: float | None
    right_hand_drive: bool
    frames: int | None
    video: bool


@dataclass(frozen=True)
class Job:
    source: Path  # a segment's folder, or a video
    folder: Path  # of the results
    options: Options
    threads: int

    def request(self) -> dict[str, Any]:
        """Equal for two jobs only if they give the same results."""
        videos = [self.source / name for name in (ROAD, WIDE, DRIVER)] if self.source.is_dir() else [self.source]
        artifacts = [path for path in (self.options.artifact, self.options.against) if path]
        files = [file for path in artifacts + videos for file in content_files(path)]
        request = {
            "version": __version__,
            "source": self.source,
            "options": asdict(self.options),
            "files": {str(file): (file.stat().st_size, file.stat().st_mtime_ns) for file in files},
        }
        return dict(json.loads(json.dumps(request, default=os.fspath)))

    def finished_record(self) -> dict[str, Any] | None:
        """The record of an earlier run that did this job. Raises if the folder is not this source's to replace."""
        if not self.folder.exists():
            return None
        try:
            record: dict[str, Any] = json.loads((self.folder / RECORD).read_text())
            source = record["request"]["source"]
        except (OSError, ValueError, LookupError, TypeError):
            raise Error(f"{self.folder} is in the way, and holds no replay; move it or give another --output") from None
        if source != str(self.source):
            raise Error(f"{self.folder} holds the replay of {source}; delete it or give another --output")
        is_whole = all((self.folder / name).is_file() for name in record.get("written", [""]))
        return record if is_whole and record["request"] == self.request() else None


def result_names(sources: Sequence[Path]) -> list[str]:
    """A name for each of these different paths: its last part, and as many before that as tell it from the others."""

    def name(source: Path, depth: int) -> str:
        return "--".join(source.parts[1:][-depth:]) or "root"

    # Every route has a segment 0, and every segment an fcamera.hevc.
    depths = [2 if path.name.isdigit() or path.name in (ROAD, WIDE, DRIVER) else 1 for path in sources]
    while True:
        names = [name(source, depth) for source, depth in zip(sources, depths)]
        counts = Counter(names)
        clashing = [i for i, text in enumerate(names) if counts[text] > 1 and depths[i] < len(sources[i].parts)]
        if not clashing:
            return names
        for i in clashing:
            depths[i] += 1
