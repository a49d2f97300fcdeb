"""Version 1 of the format is a promise: old files load, and the vocabulary keeps up with the primitives."""

import dataclasses
import json
import re
from pathlib import Path

import numpy as np
import pytest

import nbgraph as ng
from nbgraph import primitives
from nbgraph.loops.reductions import REDUCTIONS
from nbgraph.loops.scalars import FUNCTIONS
from nbgraph.primitives.routines import ROUTINES
from nbgraph.saving import arithmetic, vocabulary
from nbgraph.transforms.byte_order import SwapBytes
from tests.compare import assert_same_trees, leaves, sharing
from tests.saving.files import document_of, members_of, reloaded, without_machine_code, write
from tests.saving.samples import FOLDER, SAMPLES, ramp

PAGE = (Path(__file__).parents[2] / "docs" / "saving.md").read_text(encoding="utf-8")
WORDS = {
    *vocabulary.OPERATIONS,
    *vocabulary.ERRORS,
    *f"{vocabulary.FUNCTIONS} {vocabulary.REDUCTIONS} {vocabulary.ROUTINES}".split(),
    *arithmetic.FUNCTIONS,
}


def assert_does_what_numpy_does(function, sample):
    ours, theirs = sample.arguments(), sample.arguments()
    got, want = function(*ours), sample.plain(*theirs)
    assert_same_trees(got, want, exact=False)
    assert_same_trees(ours, theirs)
    assert sharing(leaves((got, ours))) == sharing(leaves((want, theirs)))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_of_version_1_loads_and_saves_again(name, tmp_path):
    with without_machine_code(name):
        again = reloaded(loaded := ng.load(FOLDER / f"{name}.nbg"), tmp_path)
        assert_does_what_numpy_does(loaded, SAMPLES[name])
        assert_does_what_numpy_does(again, SAMPLES[name])


@pytest.mark.parametrize("name", SAMPLES)
def test_what_is_saved_today_has_the_same_steps_and_bits(name, tmp_path):
    sample = SAMPLES[name]
    with without_machine_code(name):
        loaded = reloaded(original := sample.compile(), tmp_path)
        assert_same_trees(loaded(*sample.arguments()), original(*sample.arguments()))
    assert [(x.name, x.device, x.nests) for x in loaded.sequence] == [
        (x.name, x.device, x.nests) for x in original.sequence
    ]


def test_the_state_in_a_file_of_version_1_is_updated():
    function, x = ng.load(FOLDER / "state.nbg"), np.ones(3, np.float32)
    function(x)
    np.testing.assert_array_equal(function.shared["total"].value, ramp(3) / 2 + 1)


def test_every_word_is_in_a_kept_file():
    """A function that has SciPy's name needs no file to keep that from changing."""
    used = set(re.findall(r'"([^"]*)"', json.dumps(list(map(document_of, SAMPLES)))))
    assert not WORDS - used - {name for name, row in FUNCTIONS.items() if row.special == name}


def subclasses(kind):
    return {each for child in kind.__subclasses__() for each in (child, *subclasses(child))}


def test_every_primitive_has_a_word_or_a_reason_for_none():
    bases = {"Provisional", "ViewPrimitive", "Control", "Hosted", "_Indexed", "_OfShape", "_ByValues", "_Pool"}
    never_saved = {primitives.VirtualGrad, SwapBytes}  # one is expanded before a save, and the other made after a load
    kinds = {
        x for x in subclasses(primitives.Primitive) if x.__module__.startswith("nbgraph") and x.__name__ not in bases
    }
    assert kinds - never_saved - set(vocabulary.CALLS_PYTHON) == {kind for kind, _ in vocabulary.OPERATIONS.values()}


def test_every_field_of_a_primitive_is_saved_or_follows_from_the_rest():
    missing = {
        name: {field.name for field in dataclasses.fields(kind)} - {x.partition(".")[0] for x in codec.attributes}
        for name, (kind, codec) in vocabulary.OPERATIONS.items()
        if dataclasses.is_dataclass(kind)
    }
    assert {name: fields for name, fields in missing.items() if fields} == {
        "shared": {"copy", "layout"},
        "full": {"bits"},
        "add_update": {"is_swapped"},
        "cast": {"axes"},
        "forward": {"makes_input_dynamic", "is_dynamic", "adopts", "copies"},
        "gradient": {"label", "needs"},
        "while": {"count", "label"},  # only a compilation sets these
        **{name: {"line"} for name in ("check", "routine", "sleep")},
    }


def test_every_row_of_a_table_has_a_word():
    assert set(vocabulary.REDUCTIONS.split()) == set(REDUCTIONS) - {"dot"}
    assert set(vocabulary.ROUTINES.split()) == set(ROUTINES)


def test_the_manual_names_every_kind_and_field():
    def names(data):
        if isinstance(data, dict):
            fields = set() if "function" in data and "options" in data and "reads" in data else set(data)
            parts = [part for name, part in data.items() if name != "options"]
            return fields.union([data.get("kind", "kind")], *map(names, parts))
        return set().union(*map(names, data)) if isinstance(data, list) else set()

    assert names(list(map(document_of, SAMPLES))) <= set(re.findall(r'[`"](\w+)[`"]', PAGE))


def test_the_manuals_document_loads(tmp_path):
    (text,) = re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL)
    function, x = ng.load(write(tmp_path / "page.nbg", {"program.json": text})), ramp(2, 3, dtype=np.float32)
    assert_same_trees(function(x=x), np.tanh(x), exact=False)


def test_a_file_is_made_of_standard_parts_and_tells_no_folder(tmp_path):
    with without_machine_code("arrays"):
        SAMPLES["arrays"].compile().save(path := tmp_path / "arrays.nbg")
    with np.load(path, allow_pickle=False) as parts:
        document, *blocks = parts.files
        assert document == "program.json"
        assert any(np.array_equal(parts[name], ramp(2, 1, 2, 2)) for name in blocks)
    text = members_of(path)["program.json"].decode()
    assert '"samples.py"' in text and "/" not in text
