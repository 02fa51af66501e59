"""The signals that stop a running host."""

import signal
import sys


def stop_signals() -> list[signal.Signals]:
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]


def exit_on_them() -> None:
    """For the time that the kernel takes to import, when there is nothing yet to stop."""
    for number in stop_signals():
        signal.signal(number, lambda *_: sys.exit(0))
