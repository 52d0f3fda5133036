"""One segment as a model is to see it: the pictures in order, each with what the daemon knew. It runs no model."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from .._arrays import Frame
from .._errors import Error
from . import cameras, gpu_video, layout, video
from .cameras import View
from .job import Options
from .timeline import FRAME_NS, Cue, Picture, Timeline, Use

_MOST_UNPAIRED_FRAMES = 2  # the cameras' encoders need not stop together

Row = tuple[Frame, ...]


class Moment(NamedTuple):
    seconds: float  # since the video's first picture
    frames: Row  # the main camera's, then the wide one's if there is one
    views: tuple[View, ...]
    cue: Cue


def _by_number(streams: list[Iterator[Frame]], paths: list[Path]) -> Iterator[Row]:
    unpaired = 0
    for count, row in enumerate(zip_longest(*streams)):
        if all(row):
            yield row
        elif (unpaired := unpaired + 1) > _MOST_UNPAIRED_FRAMES:
            short = paths[row.index(None)]
            raise Error(f"{short}: it ends after {count + 1 - unpaired} frames, and the other camera goes on")


class Footage:
    """`notes` is complete once the moments have ended."""

    def __init__(self, source: Path, is_cabin: bool, options: Options, timeline: Timeline | None) -> None:
        self._videos, self._options, self._timeline = layout.videos(source, is_cabin), options, timeline
        self._overrides = options.overrides()
        self.notes: list[str] = []
        if list(self._videos) == ["road"] and source.is_dir():
            self.notes.append(f"there is no {layout.WIDE}, so the road camera stands in for the wide one")
        elif timeline and list(self._videos) == ["road"] and layout.files(source, [layout.WIDE]):
            self.notes.append(f"only this video is used; give the segment's folder to use {layout.WIDE} too")
        if timeline:
            self.notes += timeline.notes
            if missing := [text for name, text in timeline.missing().items() if name not in self._overrides]:
                self.notes.append(f"{timeline.log.path.name} does not give the {', '.join(missing)}")

    def _views(self, frames: Row) -> tuple[View, ...]:
        views = []
        for frame, lens in zip(frames, self._videos):
            hardware = []
            if timeline := self._timeline:
                sensors = timeline.log.sensors
                hardware = [sensors.get(f"{lens}_camera", ""), *sensors.values(), timeline.first("device")]
            focal = self._options.wide_focal if lens == "wide" else self._options.focal
            views.append(cameras.identify((frame.width, frame.height), lens, focal, hardware, self.notes))
        return tuple(views)

    def _cue(self, position: int) -> Cue:
        cue = self._timeline.cue(position) if self._timeline else Cue(Picture(position, position * FRAME_NS))
        return cue._replace(**self._overrides)

    def _by_index(self, road: Iterator[Frame], wide: Iterator[Frame], pairs: dict[int, int]) -> Iterator[Row]:
        """A road picture whose partner was not recorded gets the latest wide one."""
        last_listed = max(pairs, default=-1)  # after it, as when the log is cut short, both videos go on in step
        latest, reached, unpaired, past_end = next(wide), 0, 0, 0
        for position, frame in enumerate(road):
            is_listed = position <= last_listed
            wanted = pairs.get(position, reached if is_listed or not position else reached + 1)
            while reached < wanted and (following := next(wide, None)):
                latest, reached = following, reached + 1
            if reached < wanted and (past_end := past_end + 1) > _MOST_UNPAIRED_FRAMES:
                raise Error(f"{self._videos['wide']}: it ends after {reached + 1} frames, and the other camera goes on")
            is_paired = reached == wanted and (position in pairs or not is_listed)
            unpaired += not is_paired and self._cue(position).use is not Use.NONE
            yield frame, latest
        if unpaired:
            self.notes.append(f"{unpaired} frames have no partner in {layout.WIDE}, and got the picture before it")

    def _rows(self, stack: ExitStack) -> Iterator[Row]:
        paths = list(self._videos.values())
        # A log counts a video's pictures, and the camera's own clock is the model's.
        resample = not self._timeline and layout.video_name(paths[0]) != layout.PREVIEW
        readers = [video.read_frames(path, resample, self._options.gpu_decode) for path in paths]
        if self._options.gpu_decode:
            readers = list(map(gpu_video.read_ahead, readers))
        streams: list[Iterator[Frame]] = [stack.enter_context(closing(reader)) for reader in readers]
        pairs = self._timeline.wide_positions() if self._timeline and len(streams) == 2 else None
        return _by_number(streams, paths) if pairs is None else self._by_index(streams[0], streams[1], pairs)

    def moments(self) -> Generator[Moment, None, None]:
        """Of the pictures that the daemon got, until `--frames` of them were whole steps."""
        first, views, pictures, steps = self._cue(0).picture.frame_id, None, 0, 0
        with ExitStack() as stack:
            for position, frames in enumerate(self._rows(stack)):
                views, cue, pictures = views or self._views(frames), self._cue(position), position + 1
                if cue.use is not Use.NONE:
                    yield Moment((cue.picture.frame_id - first) / video.RATE, frames, views, cue)
                steps += cue.use is Use.STEP
                if steps == self._options.frames:
                    break
        if self._timeline:
            self._note_differences(self._timeline, pictures, steps)

    def _note_differences(self, timeline: Timeline, pictures: int, steps: int) -> None:
        log = timeline.log.path.name
        if steps == 0:
            raise Error(f"by {log}, the model ran on none of the video's pictures; --no-log replays them all")
        if steps < pictures:
            self.notes.append(f"{pictures - steps} of {pictures} pictures have no output, as in {log}")
        late = timeline.frames_past_the_end(self._cue(pictures - 1).picture.frame_id)
        if late := max(late, pictures - (timeline.listed or pictures)):
            self.notes.append(f"{log} ends {late} frames before the video, and its last values are held")
        elif timeline.listed and pictures < timeline.listed and steps != self._options.frames:
            self.notes.append(f"the video ends after {pictures} of the {timeline.listed} pictures that {log} lists")
