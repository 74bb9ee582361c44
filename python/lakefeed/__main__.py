"""The `lakefeed` command of the wheel."""

import os
import signal
import sys

from lakefeed._program import BUNDLED


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(BUNDLED, ["lakefeed", *sys.argv[1:]])


if __name__ == "__main__":
    main()
