"""The `colloq` program."""

import signal
import sys

from . import _native


def main() -> None:
    # The program installs its own handler, which would otherwise call Python's too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.run_program(["colloq", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
