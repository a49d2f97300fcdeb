"""The manual names what the code has, and its snippets, its commands and the examples run."""

import importlib.util
import linecache
import os
import re
import runpy
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnx
import pytest

import nbgraph as ng
from nbgraph import cli
from tests.onnx import models

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}

SNIPPET = re.compile(r"^```python\n(.*?)^```\n(?:\n((?:    [^\n]*\n)+))?", re.MULTILINE | re.DOTALL)
"""Code, and what it prints, if an indented block follows at once."""


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def prose_of(page):
    return re.sub(r"^```.*?^```", "", text_of(page), flags=re.MULTILINE | re.DOTALL)


def names_in(page):
    return set(re.findall(r"`(?:ng\.)?(?:\w+\.)?(\w+)", text_of(page)))


def anchors_in(path):
    headings = re.findall(r"^#+ (.*)", prose_of(path.name), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def python(*arguments, **variables):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **variables}
    return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """With the files that the manual takes its reader to have. The model has only the ports of a real one."""
    monkeypatch.chdir(tmp_path)
    model = """(float[batch, 3, 224, 224] image) => (float[batch, 3] scores) {
        means = GlobalAveragePool(image)
        scores = Flatten(means)
    }"""
    onnx.save(models.proto(model), "resnet18.onnx")
    arrays = {"images": models.floats(1, 3, 224, 224), "x": models.floats(64, 8), "w": models.floats(8, 4)}
    for name, array in arrays.items():
        np.save(name, array)
    ng.jit(lambda x, w: x @ w).compile(arrays["x"], arrays["w"]).save("layer.nbg")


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
    assert text_of(f"{subject}.md") == written, f"run {script}"


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose_of(page)):
        path = PAGES[page].parent / (target or page)
        assert path.exists()
        assert not anchor or anchor in anchors_in(path)


@pytest.mark.parametrize("page", PAGES)
def test_the_scripts_and_tests_that_a_page_names_exist(page):
    """This is all that is checked of commands that install, benchmark, or run these very tests."""
    folders = "bench|examples|nbgraph|property_tests|tests|tools"
    paths = re.findall(rf"(?<![\w/])(?:{folders})/[\w/]+(?:\.py)?", text_of(page))
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("page", [page for page in PAGES if SNIPPET.search(text_of(page))])
def test_the_snippets_of_a_page_run_in_order_and_print_what_it_shows(page, readers_folder, capsys):
    snippets = SNIPPET.findall(text_of(page))
    Path("demo.py").write_text("\n\n".join(code for code, _ in snippets), encoding="utf-8")
    linecache.clearcache()  # of another page's demo.py
    if page != "cuda.md":
        runpy.run_path("demo.py", run_name="__main__")
    elif importlib.util.find_spec("numba_cuda"):
        print(python("demo.py", NUMBA_ENABLE_CUDASIM="1"))
    else:
        pytest.skip("needs the extra nbgraph[cuda]")
    printed = " ".join(capsys.readouterr().out.split())
    for _, shown in snippets:
        for part in textwrap.dedent(shown).split("..."):
            assert " ".join(part.split()) in printed


@pytest.mark.parametrize(
    "command", [line for page in PAGES for line in re.findall(r"^    nbgraph (.*)", prose_of(page), re.MULTILINE)]
)
def test_a_command_runs(command, readers_folder):
    assert cli.main(shlex.split(command, comments=True)) == 0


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
def test_an_example_runs(name, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script, *arguments = name.split()
    assert words in python(ROOT / "examples" / script, *arguments)
