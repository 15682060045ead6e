"""What only a real process shows: a terminal, signals, a notebook's kernel and the cost of starting."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from jupyter_client.manager import run_kernel

SQLFE = [sys.executable, "-m", "sqlfe"]
ENDLESS = (
    "discover shop.duckdb --table labels --target churned --cutoff as_of --out new/out --candidates 1000000"
)
# Far longer than stopping takes, and far shorter than the work that is stopped.
PATIENCE = 10


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_search_and_leaves_nothing(folder, tmp_path_factory, stop):
    before, temporary = set(folder.rglob("*")), tmp_path_factory.mktemp("temporary")
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TMPDIR": str(temporary), "TERM": "xterm"}
    with subprocess.Popen([*SQLFE, *ENDLESS.split()], stderr=terminal, env=environment) as process:
        os.close(terminal)
        try:
            drawn = b""
            while b"Aggregates" not in drawn:
                drawn += os.read(screen, 4096)
            assert list(temporary.iterdir())
            process.send_signal(stop)
            assert process.wait(PATIENCE) == 130
        finally:
            process.kill()
    with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as rest:
        while more := rest.read(4096):
            drawn += more
    assert b"Interrupted." in drawn and b"Traceback" not in drawn
    assert drawn.rfind(b"\x1b[?25h") > drawn.rfind(b"\x1b[?25l"), "the cursor stays hidden"
    assert set(folder.rglob("*")) == before
    assert not list(temporary.iterdir())


def test_a_signal_stops_native_code_that_never_looks_for_one(tmp_path):
    script = (
        "import hashlib, sys, tempfile, threading\n"
        "from sqlfe.cli.interrupts import prompt_interrupts\n"
        "with prompt_interrupts(), tempfile.TemporaryDirectory(dir=sys.argv[1]):\n"
        "    threading.Timer(0.2, print).start()\n"
        "    hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)\n"
    )
    with subprocess.Popen([sys.executable, "-uc", script, tmp_path], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE) == 130
        finally:
            process.kill()
    assert not list(tmp_path.iterdir())


def imports_of(*arguments):
    run = subprocess.run(
        [sys.executable, "-Ximporttime", *SQLFE[1:], *arguments], capture_output=True, check=True
    )
    return {line.split("|")[-1].strip() for line in run.stderr.decode().splitlines()}


def test_help_loads_no_heavy_library():
    loaded = imports_of("--help")
    assert "typer" in loaded
    assert not loaded & {"duckdb", "pyarrow", "numpy", "sqlglot", "rich", "jinja2"}


def test_applying_loads_no_library_of_the_search(folder):
    loaded = imports_of("apply", "features.json", "shop.duckdb", "--out", "features.parquet")
    assert "duckdb" in loaded
    assert not loaded & {"numba", "lightgbm", "sklearn"}


def test_a_notebook_sees_each_stage_and_then_an_empty_cell():
    cell = "from sqlfe import progress\nwith progress.shown(): progress.advance('Guided', 0.25)"
    messages = []
    with run_kernel() as kernel:
        assert kernel.execute_interactive(cell, output_hook=messages.append)["content"]["status"] == "ok"
    updates = [
        message["content"]["data"] for message in messages if message["msg_type"] == "update_display_data"
    ]
    assert updates[0]["text/html"].startswith('<progress value="0.250"></progress> Guided')
    assert updates[-1] == {"text/plain": ""}
