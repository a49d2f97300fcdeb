"""Takes saved files apart, and puts them together again."""

import contextlib
import json
import zipfile

import nbgraph as ng
from nbgraph.testing.interpreter import interpreting_nests
from tests.saving.samples import FOLDER


def reloaded(function, folder, **options):
    function.save(folder / "function.nbg")
    return ng.load(folder / "function.nbg", **options)


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def document_of(name):
    return json.loads(members_of(FOLDER / f"{name}.nbg")["program.json"])


def write(path, members, **options):
    with zipfile.ZipFile(path, "w", **options) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return path


@contextlib.contextmanager
def edited(path):
    """Gives the function's part of the document, and writes back what has become of that."""
    members = members_of(path)
    document = json.loads(members["program.json"])
    yield document["function"]
    write(path, members | {"program.json": json.dumps(document)})


def without_machine_code(name):
    """The interpreter proves that each access stays in its memory, but knows no dynamic storage or Python bool."""
    return contextlib.nullcontext() if name in ("state", "numbers") else interpreting_nests()
