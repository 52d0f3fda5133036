class Error(RuntimeError):
    """Any failure that modelc reports. The message names the file or argument, and the cause."""


class InvalidArgument(Error, ValueError):
    """The call was refused, and the model is as it was."""


class NonFiniteOutput(Error):
    """An output holds NaN or infinity. History may too, until a reset."""
