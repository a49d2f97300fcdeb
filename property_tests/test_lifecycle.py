"""Functions are compiled, called, saved, loaded and dropped in any order, beside a model in plain NumPy.

All numbers are small integers, so every answer is exact. Results are kept, to show that no later call changes them.
"""

import gc
import pickle
import tempfile
import weakref
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, consumes, initialize, invariant, multiple, rule

import nbgraph as ng

WIDTH = 4
LARGE = 8192  # rows of a result whose memory is recycled


def formula(x, w):
    """It needs the arena, since a sum down the columns comes before the rest."""
    scaled = x * w
    return scaled - scaled.sum(axis=0)


class CallbackError(Exception):
    pass


@dataclass
class State:
    shared: ng.Shared
    model: np.ndarray


@dataclass
class Function:
    compiled: object
    state: State
    updates: bool = False
    trap: list | None = None  # its callback fails while this has an entry
    only_rows: int | None = None  # if it serves only contiguous arrays of that many

    @property
    def is_jitted(self):
        return not isinstance(self.compiled, ng.Executable)


def numbers(shape, seed):
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(float)


LAYOUTS = {
    "contiguous": np.array,
    "reversed": lambda x: x[::-1].copy()[::-1],
    "spaced": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
}
seeds, layouts = st.integers(0, 9), st.sampled_from(list(LAYOUTS))


def checked(trap):
    def callback(array):
        if trap:
            raise CallbackError

    return callback


class Lifecycle(RuleBasedStateMachine):
    functions = Bundle("functions")

    def __init__(self):
        super().__init__()
        self.folder, self.arenas = tempfile.TemporaryDirectory(), [None, ng.Arena(), ng.Arena()]
        self.states = [State(ng.Shared(numbers(WIDTH, seed)), numbers(WIDTH, seed)) for seed in range(2)]
        self.results = []

    def teardown(self):
        self.folder.cleanup()

    @initialize(target=functions, arena=st.integers(0, 2), updates=st.booleans())
    def begin(self, arena, updates):
        return multiple(self.compile(0, arena, 2, 1, updates, None), self.jit(0, arena, updates, False))

    @rule(
        target=functions,
        state=st.integers(0, 1),
        arena=st.integers(0, 2),
        opt_level=st.sampled_from([0, 2]),
        record_level=st.integers(0, 2),
        updates=st.booleans(),
        callback=st.sampled_from([None, None, "cpu", "cpu:0:1"]),
    )
    def compile(self, state, arena, opt_level, record_level, updates, callback):
        graph, state, trap = ng.Graph(), self.states[state], None if callback is None else []
        rows = 3 if record_level == 2 else None
        x, w = graph.input("x", (rows, WIDTH), "float64"), graph.shared(state.shared)
        if callback:
            x = ng.ops.copy(ng.ops.inject_callback(ng.ops.copy(x, "cpu" if rows else callback), checked(trap)), "cpu")
        effects = [ng.ops.add_update(w, x.sum(axis=0))] if updates else []
        options = {"arena": self.arenas[arena], "opt_level": opt_level, "record_level": record_level}
        if rows and not state.shared.value.flags.c_contiguous:
            state.shared.value = state.model.copy()
        return Function(graph.compile(formula(x, w), effects=effects, **options), state, updates, trap, rows)

    @rule(
        target=functions, state=st.integers(0, 1), arena=st.integers(0, 2), updates=st.booleans(), trapped=st.booleans()
    )
    def jit(self, state, arena, updates, trapped):
        trap = [] if trapped else None

        def plain(x, w):
            if trapped:
                x = x + ng.host_call(lambda x: checked(trap)(x) or np.zeros(()), np.zeros(()), x)
            result = formula(x, w)
            if updates:
                w += x.sum(axis=0)
            return result

        return Function(ng.jit(plain, arena=self.arenas[arena]), self.states[state], updates, trap)

    @rule(
        function=functions,
        rows=st.sampled_from([LARGE, 3, 0, 100, 300]),
        layout=st.sampled_from(["contiguous", "reversed"]),
        seed=seeds,
        manner=st.sampled_from(["twice", "plainly", "in the background", "with out"]),
    )
    def call(self, function, rows, layout, seed, manner):
        x, state = LAYOUTS[layout](numbers((rows, WIDTH), seed)), function.state
        arguments = (x, state.shared.value) if function.is_jitted else (x,)
        fits = rows == function.only_rows and x.flags.c_contiguous and state.shared.value.flags.c_contiguous
        if function.only_rows and not fits:
            with pytest.raises(ng.ShapeError):
                function.compiled(*arguments)
            return
        for _ in range(2 if manner == "twice" else 1):  # the second is native
            x += 1
            if manner == "in the background":
                result = function.compiled.submit(*arguments).result()
            elif manner == "with out" and not function.is_jitted:
                assert function.compiled(x, out=(result := np.empty(x.shape))) is result
            else:
                result = function.compiled(*arguments)
            self.results = [*self.results[-3:], (result, formula(x, state.model))]
            if function.updates:
                state.model = state.model + x.sum(axis=0)

    @rule(function=functions, seed=seeds)
    def fail_in_a_callback(self, function, seed):
        """The update needs what the callback is lent, so it must not have happened."""
        if function.trap is not None and function.state.shared.value.flags.c_contiguous:
            function.trap.append(True)
            with pytest.raises(CallbackError):
                function.compiled(numbers((3, WIDTH), seed), *[function.state.shared.value] * function.is_jitted)
            function.trap.clear()

    @rule(function=functions)
    def pass_a_wrong_shape(self, function):
        with pytest.raises(ng.ShapeError):
            function.compiled(np.ones((3, WIDTH + 1)), *[function.state.shared.value] * function.is_jitted)

    @rule(function=functions, layout=layouts, seed=seeds)
    def rebind(self, function, layout, seed):
        function.state.model = numbers(WIDTH, seed)
        function.state.shared.value = LAYOUTS[layout](function.state.model)

    @rule(function=functions, layout=layouts, seed=seeds)
    def rebind_between_like_calls(self, function, layout, seed):
        """Chance alone seldom brings these together."""
        self.call(function, 3, "contiguous", seed + 1, "plainly")
        self.rebind(function, layout, seed)
        self.call(function, 3, "contiguous", seed + 1, "twice")

    @rule(function=functions, seed=seeds)
    def change_in_place(self, function, seed):
        function.state.shared.value[...] = function.state.model = numbers(WIDTH, seed)

    @rule(target=functions, function=functions, arena=st.integers(0, 2), by_pickle=st.booleans())
    def save_and_load(self, function, arena, by_pickle):
        """What is loaded goes on from the state as it is now, and with a state of its own."""
        path, state = Path(self.folder.name, "function.nbg"), function.state
        if function.only_rows and not state.shared.value.flags.c_contiguous:
            state.shared.value = state.model.copy()
        x = numbers((3, WIDTH), 0)
        saved = function.compiled.compile(x, state.shared.value) if function.is_jitted else function.compiled
        if function.trap is not None:
            with pytest.raises(ng.UnsupportedError):
                saved.save(path)
            return Function(**vars(function))
        saved.save(path)
        loaded = pickle.loads(pickle.dumps(saved)) if by_pickle else ng.load(path, arena=self.arenas[arena])
        if function.is_jitted:
            self.results.append((loaded(x, w := state.model.copy()), formula(x, state.model)))
            np.testing.assert_array_equal(w, state.model + function.updates * x.sum(axis=0))
            return Function(**vars(function))
        self.states.append(State(*loaded.shared.values(), state.model))
        return Function(loaded, self.states[-1], function.updates, None, function.only_rows)

    @rule(function=functions)
    def forget_traces(self, function):
        if function.is_jitted:
            function.compiled.clear()

    @rule(function=consumes(functions))
    def collect(self, function):
        function.compiled = None
        gc.collect(1)

    @invariant()
    def states_and_earlier_results_are_the_models(self):
        for found, expected in (*self.results, *((state.shared.value, state.model) for state in self.states)):
            assert found.shape == expected.shape and (found == expected).all()


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = settings(max_examples=settings().max_examples // 10, stateful_step_count=40)


@pytest.mark.parametrize("is_jitted", [False, True])
def test_no_arena_shared_value_or_result_keeps_a_function_alive(is_jitted):
    machine = Lifecycle()
    function = machine.jit(0, 1, True, True) if is_jitted else machine.compile(0, 1, 2, 1, True, "cpu:0:1")
    for manner in ("twice", "in the background"):
        machine.call(function, LARGE, "contiguous", 0, manner)
    machine.fail_in_a_callback(function, 0)
    compiled = weakref.ref(function.compiled)
    machine.collect(function)
    gc.collect()
    assert compiled() is None
    machine.states_and_earlier_results_are_the_models()
    machine.teardown()
