"""Becomes the `sinter` command, which is a native program in this package."""

import os
import signal
import sys

from . import PREFIX


def main() -> None:
    # Python ignores these, and the programs that `sinter run` starts would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(PREFIX / "bin" / "sinter", ["sinter", *sys.argv[1:]])


if __name__ == "__main__":
    main()
