"""`python -m nbgraph` as a process, with a terminal, signals and pipes."""

import os
import pty
import signal
import subprocess
import sys
import termios

import numpy as np

import nbgraph as ng


def started(*words, **streams):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen([sys.executable, "-m", "nbgraph", *words], env=environment, **streams)


def test_a_terminal_shows_progress_and_ctrl_c_stops_a_native_loop(nbgraph):
    ng.jit(lambda x: ng.while_loop(lambda x: x.sum() >= 0, np.sqrt, x)).compile(np.load("x.npy")).save("endless.ng")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    with open(ours, "rb", 0) as terminal, started("run", "endless.ng", "x.npy", stderr=theirs) as process:
        os.close(theirs)
        try:
            shown = b""
            while b"compiling and running 00:0" not in shown:
                shown += terminal.read(1000)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
        while not shown.endswith(b"\n"):
            shown += terminal.read(1000)
    assert shown.count(b"\n") == 1
    assert shown.endswith(b"\rnbgraph: Interrupted.\r\n")


def test_a_pipe_gets_no_progress_and_a_closed_one_is_one_line(nbgraph):
    reading, writing = os.pipe()
    os.close(reading)
    with started("bench", "trace.ng", "--seconds", "0.7", stdout=writing, stderr=subprocess.PIPE) as process:
        os.close(writing)
        assert process.communicate(timeout=120)[1] == b"nbgraph: The output was closed before all was written.\n"
    assert process.returncode == 141
