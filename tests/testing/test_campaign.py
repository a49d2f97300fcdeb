"""`nbgraph fuzz` finds a planted fault, outlives it, and leaves a short script that shows it."""

import os
import runpy
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from nbgraph.cli import main
from nbgraph.testing import worker
from nbgraph.testing.campaign import Campaign
from nbgraph.testing.shrinking import _candidates
from nbgraph.testing.writer import Genre, MisfitError, Program, Trait
from nbgraph.testing.writer.genre import SMALL
from nbgraph.testing.writer.statements import _TRIANGLES
from nbgraph.testing.writer.writes import Writes

ROOT = Path(__file__).parents[2]

PLANTED = """
import os, runpy, signal, sys
from nbgraph.cli import main
from nbgraph.testing import interpreter, worker

def drawn(is_interpreted, seed, attempt=0, right=worker.drawn):
    os.environ["SEED"] = str(seed)
    return right(is_interpreted, seed, attempt)

def apply(op, operands, right=interpreter._apply):
    value = right(op, operands)
    if os.environ.get("SEED", "1") == "1":
        {fault}
    return value

worker.drawn, interpreter._apply = drawn, apply  # a spawned worker imports this file too

if __name__ == "__main__":
    runpy.run_path(sys.argv[1]) if sys.argv[1].endswith(".py") else sys.exit(main(sys.argv[1:]))
"""


def python(folder, *words):
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.run([sys.executable, *words], cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("value = (value + 1).astype(value.dtype)", "AssertionError"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "The process died: Killed"),
    ],
    ids=["wrong answer", "crash"],
)
def test_a_fault_is_found_and_shrunk_and_the_rest_still_runs(tmp_path, fault, message):
    (tmp_path / "planted.py").write_text(PLANTED.format(fault=fault))
    done = python(tmp_path, "planted.py", "fuzz", "--interpreted=3", "--compiled=0", "--workers=1")
    assert done.returncode == 1 and "Some programs failed" in done.stderr
    assert "2 of 3 programs passed and 1 failed" in done.stdout and message in done.stdout

    (script,) = (tmp_path / "fuzz-failures").iterdir()
    body = script.read_text().split("def program")[1].split("\n\n")[0]
    assert message in script.read_text() and len(body) < 150 and len(body.splitlines()) <= 3
    assert python(tmp_path, "planted.py", script).returncode != 0
    assert python(tmp_path, script).returncode == 0


def test_a_clean_run_reports_what_it_reached_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["fuzz", "--interpreted=20", "--compiled=1", "--workers=2"]) == 0
    report = capsys.readouterr().out
    assert "interpreted: 20 of 20 programs passed and 0 failed" in report and "compiled: 1 of 1" in report
    assert all(f"  {topic}: " in report for topic in ("primitives", "functions", "dtypes", "layouts", "kernels"))
    assert "Missed: " in report and not list(tmp_path.iterdir())


def test_it_stops_when_its_time_is_up(capsys):
    assert main(["fuzz", "--interpreted=1,000,000", "--minutes=0"]) == 0
    assert "0 of 1,000,000 programs passed" in capsys.readouterr().out


@pytest.mark.parametrize("flag", ["--interpreted=-1", "--compiled=1e3", "--minutes=x", f"--folder={__file__}"])
def test_a_bad_flag_is_named(flag, capsys):
    assert main(["fuzz", flag]) == 2
    assert flag.split("=")[0] in capsys.readouterr().err


def planted(fault, tmp_path, *flags):
    (tmp_path / "planted.py").write_text(PLANTED.format(fault=fault))
    return python(tmp_path, "planted.py", "fuzz", "--compiled=0", "--workers=1", *flags)


def test_a_failure_is_reported_though_its_script_cannot_be_written(tmp_path):
    (tmp_path / "gone").symlink_to(tmp_path / "nowhere")
    done = planted("1 / 0", tmp_path, "--interpreted=3", "--folder=gone")
    assert "2 of 3 programs passed and 1 failed" in done.stdout and "ZeroDivisionError" in done.stdout
    assert done.returncode == 1 and "Cannot use gone" in done.stderr and "Traceback" not in done.stderr


def test_a_folder_that_is_read_only_is_refused_at_the_start(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(os, "access", lambda *_: False)  # no mode stops root
    assert main(["fuzz", "--minutes=0", f"--folder={tmp_path}"]) == 2
    assert "may not write" in capsys.readouterr().err


def test_every_failure_counts_and_has_a_script_before_any_is_shrunk(tmp_path):
    campaign = Campaign(range(10**12), range(0), tmp_path)
    failures = [worker.Failure(True, seed, 0, "wrong\nanswer") for seed in range(25)]
    campaign._record(worker.Outcome(failures=failures), campaign.outcomes[True])
    assert campaign.failures == failures and {x.name for x in tmp_path.iterdir()} == {x.name for x in failures}
    assert runpy.run_path(tmp_path / failures[3].name)["program"].source == worker.drawn(True, 3)[1].source


def test_a_number_whose_programs_are_all_set_aside_fails(monkeypatch):
    monkeypatch.setattr(worker.Trial, "run", lambda *_: False)
    monkeypatch.setattr(worker, "_MOST_ATTEMPTS", 3)
    monkeypatch.setattr(worker.signal, "alarm", lambda _: 0)
    outcome = worker.Batch(True, [7]).run([0, 0])
    assert outcome.unjudged == 3 and [failure.seed for failure in outcome.failures] == [7]


def test_an_edit_that_makes_a_loop_endless_is_not_taken(monkeypatch):
    monkeypatch.setattr(worker, "_NUMPY_SECONDS", 0.05)
    source = "def program(a0):\n    return [ng.while_loop(lambda c1: c1 < 3, lambda c1: c1 + 1, a0)]"
    program = Program(source, ("def arguments():\n    return [np.int64(0)]",))
    edited = {each.source: each for each in (make() for make in _candidates(program))}
    assert not worker._is_valid(edited[source.replace(" + 1", "")])
    monkeypatch.undo()
    assert worker._is_valid(program)


def test_a_random_program_writes_to_no_read_only_view():
    writer = Writes(Random(0), Genre(Trait.WRITES, ["float64"], SMALL, 1))
    writer.bind("np.diagonal(np.ones((2, 2)))")
    with pytest.raises(MisfitError):
        writer.assign()


@pytest.mark.parametrize("template", _TRIANGLES)
def test_the_square_of_a_long_vector_is_not_even_tried(template):
    writer = Writes(Random(0), Genre())
    assert writer._filled([template], "np.ones(9)", "", (9,))[1].shape == (9, 9)
    with pytest.raises(MisfitError):
        writer._filled([template], "np.ones(1000)", "", (1000,))
