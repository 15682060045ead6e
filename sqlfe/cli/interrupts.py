"""Making Ctrl-C stop a command within a second, whatever it is busy with."""

import atexit
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

_INTERRUPTED = 128 + signal.SIGINT
_GRACE_SECONDS = 0.4
_SHOW_CURSOR = "\x1b[?25h"


@contextmanager
def prompt_interrupts() -> Iterator[None]:
    """After Ctrl-C or SIGTERM the block has a moment to unwind, and then the process ends regardless.

    Python raises KeyboardInterrupt only between bytecodes, so not while a kernel is compiled or a model
    is fitted. A thread therefore hears the signal as well.
    """
    heard = threading.Event()
    leaving = threading.Lock()
    reader, writer = socket.socketpair()
    writer.setblocking(False)

    def interrupt(*_: object) -> None:
        if not heard.is_set():  # A second Ctrl-C must not cut the cleaning up short.
            heard.set()
            raise KeyboardInterrupt

    def leave() -> NoReturn:
        with leaving:
            try:
                atexit._run_exitfuncs()  # Removes every temporary folder: drafts and spill files.
                print(f"{_SHOW_CURSOR if sys.stderr.isatty() else ''}Interrupted.", file=sys.stderr)
            finally:
                os._exit(_INTERRUPTED)

    def watch() -> None:
        if reader.recv(1):
            time.sleep(_GRACE_SECONDS)
            leave()

    signal.set_wakeup_fd(writer.fileno())
    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        # Libraries turn an interrupt into errors of their own, so the signal decides, not the exception.
        if heard.is_set():
            leave()
        signal.set_wakeup_fd(-1)
