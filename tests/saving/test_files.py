"""What a save keeps, what it refuses, and that it is whole or not at all."""

import copy
import enum
import os
import pickle
import subprocess
import sys
import textwrap
from unittest import mock

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.saving import archive
from tests.compare import assert_same, noise
from tests.saving.files import members_of, reloaded
from tests.saving.samples import Pair

X = noise(3)


def doubling(**options):
    graph = ng.Graph()
    return graph.compile(graph.input("x", 3, "float64") * 2, **options)


def test_a_fresh_process_without_the_source_gives_the_same_bits(tmp_path):
    """The weights are packed, the image's channels go last, and fastmath regroups the sum."""
    weights, filters = ng.constant(noise(24, 64, dtype="f4").T), ng.constant(noise(4, 3, 3, 3, dtype="f4"))
    scales, images = noise(24, 3, dtype="f4")[::-1, 1], noise(8, 3, 6, 6, dtype="f4")

    @ng.jit(fastmath=True)
    def network(images, temperature):
        features = ng.ops.relu(ng.ops.conv2d(images, filters)).reshape(8, 64)
        return ng.ops.softmax(features @ weights * scales / (temperature + 1))

    want = network(images, 2.5)
    network.save(tmp_path / "network.nbg")
    np.save(tmp_path / "images.npy", images)
    script = """
        import pickle, sys, numpy as np, nbgraph as ng
        pickle.load = pickle.loads = None
        sys.stdout.buffer.write(ng.load("network.nbg")(np.load("images.npy"), temperature=2.5).tobytes())
    """
    environment = {**os.environ, "PYTHONPATH": os.path.dirname(ng.__path__[0])}
    command = [sys.executable, "-W", "error", "-c", textwrap.dedent(script)]
    assert subprocess.check_output(command, cwd=tmp_path, env=environment) == want.tobytes()


@pytest.mark.parametrize(
    "array",
    [
        noise(3, 4).T,
        noise(2, 3, 4).transpose(1, 2, 0),
        noise(6, 8)[::-2, 1::3],
        np.broadcast_to(noise(3), (2, 3)),
        np.lib.stride_tricks.sliding_window_view(noise(5), 3),
        np.array([(1, 2.5), (3, 4.5)], "i1,f8")["f1"],
        np.array([-0.0, np.nan, np.inf]),
        np.zeros((0, 3)),
        np.array(True),
    ],
    ids=lambda array: f"{array.shape}{array.strides}",
)
def test_an_array_keeps_its_elements_and_strides(array, tmp_path):
    graph = ng.Graph()
    (state,) = reloaded(graph.compile([], effects=[graph.shared(array)]), tmp_path).shared.values()
    assert_same(state.value, array)
    assert state.value.strides == array.strides


def test_a_file_has_tied_weights_once_and_nothing_from_between_the_elements(tmp_path):
    weights, table = noise(3, 3), np.array([[1.0, 1234.5]] * 3)
    function = ng.jit(lambda x: x @ weights + x @ weights.T + table[:, 0]).compile(X)
    assert_same(reloaded(function, tmp_path)(X), function(X))
    members = members_of(tmp_path / "function.nbg")
    assert len(members) == 3 and table[0, 1].tobytes() not in b"".join(members.values())


def test_a_global_array_is_saved_as_it_is_then(tmp_path):
    offsets = np.zeros(3)
    function = ng.jit(lambda x: x + offsets).compile(X)
    offsets += 1
    loaded = reloaded(function, tmp_path)
    offsets += 1
    assert_same(loaded(X), X + 1)


@pytest.mark.parametrize("record_level", [0, 1, 2])
def test_shared_state_goes_on_from_where_it_was_and_is_the_loaded_functions_own(record_level, tmp_path):
    graph, state = ng.Graph(), ng.Shared(np.zeros(3))
    total = graph.shared(state)
    total.name = "total"
    update = ng.ops.add_update(total, graph.input("x", 3, "float64"))
    function = graph.compile(total * 1, effects=[update], record_level=record_level)
    del graph, total, update
    function(X)
    loaded = reloaded(function, tmp_path)
    assert function.shared == {"total": state}
    assert_same(loaded(X, out=np.empty(3)), X)
    assert_same(loaded.shared["total"].value, 2 * X)
    assert_same(state.value, X)
    loaded.shared["total"].value = np.ones(3)
    assert_same(loaded(x=X), np.ones(3))


def test_a_shared_value_that_was_rebound_to_another_shape_is_saved(tmp_path):
    graph, state = ng.Graph(), ng.Shared(np.zeros(3))
    function = graph.compile(graph.shared(state) * 2)
    state.value = np.ones(5)
    assert_same(reloaded(function, tmp_path)(), np.full(5, 2.0))


def test_unknown_extents_stay_unknown(tmp_path):
    graph = ng.Graph()
    loaded = reloaded(graph.compile(graph.input("rows\n'\"", (None, 3), "float64") * 2), tmp_path)
    assert loaded.inputs == {"rows\n'\"": ((None, 3), np.float64)}
    for count in (0, 1, 5):
        assert_same(loaded(noise(count, 3)), noise(count, 3) * 2)
    with pytest.raises(ng.ShapeError, match=r"declared with shape \(None, 3\)"):
        loaded(noise(2, 4))


def test_options_are_kept_and_can_be_overridden(tmp_path):
    function, events = doubling(opt_level=0, fastmath=True, record_level=2, threads=3), []
    kept = reloaded(function, tmp_path)._options
    assert (kept.opt_level, kept.fastmath, kept.record_level, kept.threads) == (0, True, 2, None)
    other = reloaded(function, tmp_path, opt_level=2, record_level=1, device="cpu:0:1", plugins=[events.append])
    assert_same(other(X), X * 2)
    assert [step.device for step in other.sequence] == ["cpu:0:1"] and events
    with pytest.raises(ng.OptionError, match="no option 'speed'"):
        reloaded(function, tmp_path, speed=3)


def test_a_function_for_a_gpu_loads_on_the_cpu(tmp_path):
    graph = ng.Graph()
    x = graph.input("x", (None,), "float64", device="cuda")
    loaded = reloaded(graph.compile(ng.ops.copy(x * 2, "cuda:0:1"), device="cuda"), tmp_path, device="cpu")
    assert_same(loaded(X), X * 2)
    assert next(step.device for step in loaded.sequence if step.kind == "kernel") == "cpu"


def test_an_error_names_the_saved_line_and_reads_no_source(tmp_path):
    def pick(x, at):
        return x[at]

    loaded = reloaded(ng.jit(pick).compile(X, np.array([0])), tmp_path)
    with pytest.raises(ng.IndexingError, match=rf"at test_files.py:{pick.__code__.co_firstlineno + 1}$"):
        loaded(X, np.array([3]))


def test_a_jitted_function_saves_its_only_trace(tmp_path):
    function = ng.jit(lambda x: x * 2)
    with pytest.raises(ng.ArgumentError, match=r"has none yet.*compile\(x, y\).save"):
        function.save(tmp_path / "f")
    function(X)
    assert_same(reloaded(function, tmp_path)(X), X * 2)
    function(X[:2])
    with pytest.raises(ng.ArgumentError, match="has 2"):
        function.save(tmp_path / "f")


class Colour(enum.Enum):
    RED = 1


def _in_a_graph(build):
    graph = ng.Graph()
    return graph.compile(build(graph.input("x", 3, "float64")))


def _escaping():
    kept = []
    return ng.jit(lambda x: kept.append(x + 1)).compile(X)


def _relying():
    counts = np.array([1, 0, 2])
    function = ng.jit(lambda x: np.repeat(x, counts)).compile(X)
    counts[1] = 1
    return function


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (
            lambda: ng.jit(lambda x: ng.host_call(np.sin, x, x)).compile(X),
            "(?s)host_call calls Python.*host_call.np.sin",
        ),
        (lambda: _in_a_graph(lambda x: [(x, print)]), "callback calls Python"),
        (lambda: _in_a_graph(lambda x: ng.ops.inject_callback(x, print)), "(?s)calls Python.*inject_callback"),
        (lambda: _in_a_graph(ng.Operator(np.negative, lambda x: x, name="mine")), "mine calls Python"),
        (
            lambda: ng.jit(lambda x: ng.scan(lambda c, _: (ng.host_call(abs, c, c), None), x, length=2)).compile(X),
            "host_call calls Python",
        ),
        (lambda: ng.jit(lambda x, f: f(x)).compile(X, np.tanh), "type ufunc, in the argument 'f'. Close over"),
        (lambda: ng.jit(lambda x: (x, Colour.RED)).compile(X), "type Colour"),
        (lambda: ng.jit(lambda x: (x, np.zeros(2, complex))).compile(X), "dtype complex128"),
        (_escaping, "stores a traced array"),
        (_relying, "has changed since the trace"),
    ],
)
def test_what_cannot_be_saved_says_why_and_leaves_the_old_file(make, words, tmp_path):
    (path := tmp_path / "old.nbg").write_bytes(b"old")
    for attempt in (lambda function: function.save(path), pickle.dumps):
        with pytest.raises(ng.UnsupportedError, match=words):
            attempt(make())
    assert (os.listdir(tmp_path), path.read_bytes()) == (["old.nbg"], b"old")


@pytest.mark.parametrize("error", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_save_that_fails_half_way_leaves_the_old_file_and_no_other(error, tmp_path):
    (path := tmp_path / "old.nbg").write_bytes(b"old")
    with mock.patch.object(archive.npy, "write_array", side_effect=error), pytest.raises(type(error)):
        ng.jit(lambda x: x + X).compile(X).save(path)
    assert (os.listdir(tmp_path), path.read_bytes()) == (["old.nbg"], b"old")


def test_a_save_keeps_links_and_permissions_and_gives_the_same_bytes(tmp_path):
    function, path, link = doubling(), tmp_path / "modèle 1", tmp_path / "link"
    function.save(str(path))
    first = path.read_bytes()
    path.chmod(0o640)
    link.symlink_to(path)
    ng.load(link).save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, path.read_bytes()) == (True, 0o640, first)


def test_a_path_that_is_no_file_is_named(tmp_path):
    with pytest.raises(ng.ArgumentError, match="is a folder"):
        doubling().save(tmp_path)
    with pytest.raises(FileNotFoundError, match="missing'"):
        doubling().save(tmp_path / "missing" / "f.nbg")
    with pytest.raises(FileNotFoundError, match="missing"):
        ng.load(tmp_path / "missing")
    with pytest.raises(ng.ArgumentError, match="path of a file, not a int"):
        ng.load(0)


@pytest.mark.parametrize("clone", [lambda x: pickle.loads(pickle.dumps(x)), copy.deepcopy])
def test_every_kind_of_executable_pickles_with_its_options(clone, tmp_path):
    trace = ng.jit(lambda x: x * 2, threads=3).compile(X)
    for function in (
        trace,
        doubling(threads=3),
        doubling(threads=3, record_level=2),
        reloaded(trace, tmp_path, threads=3),
    ):
        other = clone(function)
        assert_same(other(X), X * 2)
        assert other._options == function._options and other.inputs == function.inputs == {"x": ((3,), np.float64)}


def test_a_named_tuple_from_a_loaded_function_pickles(tmp_path):
    result = pickle.loads(pickle.dumps(reloaded(ng.jit(lambda x: Pair(x * 2, 1)).compile(X), tmp_path)(X)))
    assert (type(result).__name__, result._fields, result.second) == ("Pair", Pair._fields, 1)
