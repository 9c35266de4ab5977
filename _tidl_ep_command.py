"""Starts the `tidl-ep` command. It lies outside the package, whose import is slow enough to meet a Ctrl-C."""

import os
import signal

_INTERRUPTED = 130


def main() -> None:
    handler = signal.getsignal(signal.SIGINT)
    # A native module that meets KeyboardInterrupt while it loads prints it, or turns it into an ImportError.
    leave = handler if handler == signal.SIG_IGN else lambda *_: os._exit(_INTERRUPTED)
    signal.signal(signal.SIGINT, leave)
    from tidl_ep._tools import cli

    try:
        signal.signal(signal.SIGINT, handler)  # from here on there may be files to clear away
        cli.main()
    except KeyboardInterrupt:
        raise SystemExit(_INTERRUPTED) from None
    finally:
        signal.signal(signal.SIGINT, leave)
