"""The manual names what the code has, and the examples run."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import nbgraph as ng

ROOT = Path(__file__).parent.parent


def names_in(page):
    return set(re.findall(r"`(?:ng\.)?(?:\w+\.)?(\w+)", (ROOT / "docs" / page).read_text(encoding="utf-8")))


@pytest.mark.parametrize(
    ("module", "page"),
    [
        (ng, "reference.md"),
        (ng.ops, "reference.md"),
        (ng.onnx, "reference.md"),
        (ng.onnx.backend, "reference.md"),
        (ng.memory, "reference.md"),
        (ng.events, "debugging.md"),
        (ng.plugins, "debugging.md"),
    ],
)
def test_every_public_name_is_documented(module, page):
    assert set(module.__all__) <= names_in(page)


@pytest.mark.parametrize("subject", ["numpy", "onnx"])
def test_a_page_of_what_is_supported_is_what_its_script_writes(subject):
    written = runpy.run_path(str(ROOT / (script := f"tools/write_{subject}_page.py")))["page"]()
    assert (ROOT / "docs" / f"{subject}.md").read_text(encoding="utf-8") == written, f"run {script}"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("quickstart.py", "with the same answers"),
        ("control_loop.py", "percentile 99"),
        ("cavity_flow.py", "with the same bits"),
        ("fit_ode.py", "both fits give [1.09"),
        ("digits.py", "accuracy 9"),
        ("dask_blocks.py 576", "576 MiB in 36 blocks, on workers of 512 MiB"),
    ],
)
def test_an_example_runs(name, words, tmp_path):
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    command = [sys.executable, ROOT / "examples" / name.split()[0], *name.split()[1:]]
    assert (
        words
        in subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True).stdout
    )
