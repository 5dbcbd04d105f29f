"""Running code in a fresh interpreter, and pressing Ctrl-C in this one."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path


def run_python(code, **environment):
    """The finished process. It can import the modules beside this one."""
    return subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
        timeout=300,
    )


def output_of(code, **environment):
    process = run_python(code, **environment)
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


@contextmanager
def ctrl_c_after(seconds):
    # A test run that was started in the background inherits an ignored SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(seconds, signal.raise_signal, [signal.SIGINT])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
