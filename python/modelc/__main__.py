"""The `modelc` command."""

import os
import signal
import sys

from ._program import PROGRAM


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would pass that on
    os.execv(PROGRAM, ["modelc", *sys.argv[1:]])


if __name__ == "__main__":
    main()
