"""Stop a sweep's member once our standard input closes, as it does however the sweep ends.

This is a process of its own, because an environment can hang with the interpreter's lock held.
"""

import contextlib
import sys
import time
from pathlib import Path

import psutil


def watch(pid: int, folder: Path, patience: float) -> None:
    """The member is asked to save, and is killed once it writes nothing for `patience` seconds."""
    with contextlib.suppress(psutil.NoSuchProcess):
        member = psutil.Process(pid)
        sys.stdin.buffer.read()
        family = [*member.children(recursive=True), member]
        member.terminate()
        while True:
            before = _last_write(folder)
            has_ended = psutil.wait_procs([member], patience)[0]
            if has_ended or _last_write(folder) == before:
                break
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def _last_write(folder: Path) -> float:
    try:
        return max((path.stat().st_mtime for path in folder.rglob("*")), default=0)
    except FileNotFoundError:  # the member has just deleted it
        return time.time()


if __name__ == "__main__":
    watch(int(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]))
