"""End with one plain line when another process of the cluster is lost.

JAX's own runtime may notice first. It then writes a page to standard error and ends the process,
with no way for Python to step in. So standard error passes through a process that outlives us.
"""

import os
import signal
import subprocess
import sys

from jaxrl_book.errors import LOST_PEER

_SIGNS = (
    LOST_PEER.encode(),
    b"Polled an error from coordination service",
    b"JAX distributed service detected fatal errors",
    b"stopped sending heartbeats",
)
_STILL_WANTED = b"The last good checkpoint"


def start() -> None:
    command = [sys.executable, "-m", __name__]
    relay = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    assert relay.stdin is not None
    sys.stderr.flush()
    os.dup2(relay.stdin.fileno(), 2)


def _relay() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # it ends when its input does
        signal.signal(number, signal.SIG_IGN)
    is_lost = False
    for line in sys.stdin.buffer:
        is_lost = is_lost or any(sign in line for sign in _SIGNS)
        if not is_lost or line.startswith(_STILL_WANTED):
            os.write(2, line)
    if is_lost:
        print(f"error: {LOST_PEER}", file=sys.stderr)


if __name__ == "__main__":
    _relay()
