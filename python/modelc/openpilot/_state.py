import logging
import os
from collections.abc import Mapping
from typing import Any, Literal

from numpy.typing import ArrayLike

from .._arrays import Array, Size
from .._errors import Error, InvalidArgument, NonFiniteOutput
from .._model import Model, StrPath, load
from ._runner import Runner

_log = logging.getLogger("modelc")


def _is_wide(name: str) -> bool:
    return "big" in name or "wide" in name


def _in_camera_order(given: Mapping[str, Any], count: int, what: str) -> list[Any]:
    names = sorted(given, key=_is_wide)
    if len(names) != count or (count == 2 and _is_wide(names[0]) == _is_wide(names[1])):
        wanted = "two entries, with 'big' in the wide camera's name alone" if count == 2 else "one entry"
        raise InvalidArgument(f"{what} must have {wanted}, but has {names}")
    return [given[name] for name in names]


class ModelState:
    """modeld's or dmonitoringmodeld's model, for one thread.

    With `big`, that artifact runs, and `artifact` takes over for good if it fails to load or to run.
    `desire` is how the networks get the caller's one-hot desire: only as it rises, or as it is.
    The other keywords are load()'s.
    """

    def __init__(
        self,
        artifact: StrPath,
        *,
        big: StrPath | None = None,
        desire: Literal["pulse", "level"] = "pulse",
        camera: Size | None = None,
        threads: int = 0,
    ) -> None:
        if desire not in ("pulse", "level"):
            raise InvalidArgument(f"desire is 'pulse' or 'level', not {desire!r}")

        def start(path: StrPath) -> Runner:
            model = load(path, camera=camera, threads=threads)
            try:
                return Runner(model, desire == "pulse")
            except Error as error:
                model.close()
                raise Error(f"{os.fspath(path)}: {error}") from None

        self.fallback_reason: str | None = None
        # The small model is loaded first in any case, so that falling back costs only one step.
        self._small = self._runner = start(artifact)
        if big is not None:
            try:
                self._runner = start(big)
            except Error as error:
                self._fall_back(f"the big model failed to load: {error}")
            if self.model.frame_count != self._small.model.frame_count:
                raise InvalidArgument(f"{os.fspath(big)} and {os.fspath(artifact)} are for different cameras")

    @property
    def model(self) -> Model:
        """The one that runs now."""
        return self._runner.model

    @property
    def vision_input_names(self) -> list[str]:
        """The keys for `bufs` and `transforms`, road first."""
        if self.model.frame_count == 1:
            return ["input_img"]
        shapes = next(iter(self.model.metadata.values()))["input_shapes"]
        names = sorted((name for name in shapes if "img" in name), key=_is_wide)
        return names if self.model.model_type != "stateful" and len(names) == 2 else ["img", "big_img"]

    def run(
        self,
        bufs: Mapping[str, object],
        transforms: Mapping[str, ArrayLike],
        inputs: Mapping[str, Any],
        prepare_only: bool = False,
    ) -> dict[str, Array] | None:
        """The decoded outputs of one step. Inputs that the model does not take are ignored.

        If the artifact's image_history_pipeline is "warp", `prepare_only` advances only the images and gives None.
        Otherwise it changes nothing.
        """
        frames = _in_camera_order(bufs, self.model.frame_count, "bufs")
        matrices = _in_camera_order(transforms, self.model.frame_count, "transforms")
        if self._runner is not self._small:
            if missing := self._small.missing_inputs(inputs):
                raise InvalidArgument(f"the small model could not take over without the inputs {missing}")
            try:
                return self._runner.run(frames, matrices, inputs, prepare_only)
            except InvalidArgument:
                raise
            except Error as error:
                self._fall_back(f"the big model failed to run: {error}")
        try:
            return self._runner.run(frames, matrices, inputs, prepare_only)
        except NonFiniteOutput:
            self.reset()
            raise

    def reset(self) -> None:
        """Forgets all history. It does not undo a fallback."""
        self._runner.reset()

    def _fall_back(self, reason: str) -> None:
        # Closing a device that has just failed could block, so the big model is kept until this state goes.
        self._failed, self._runner = self._runner, self._small
        self.fallback_reason = reason
        _log.warning("%s; falling back to the small model", reason)
