"""A trace that draws random numbers is refused, and no other is."""

import contextlib
import copy
import random
import secrets
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.random import default_rng, normal

from nbgraph.errors import TraceError
from nbgraph.frontend.randomness import forbid_random_draws
from nbgraph.frontend.reach import reach

GENERATOR = np.random.default_rng(0)
LEGACY = np.random.RandomState(0)
PYTHONS = random.Random(0)
SYSTEM = random.SystemRandom()
uniform = random.random


def watching(*roots):
    return forbid_random_draws(reach(roots))


def trace(function, *args):
    with watching(function, *args):
        return function(*args)


@pytest.fixture
def other_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        yield lambda function, *args: pool.submit(function, *args).result()


class Dropout:
    def __init__(self):
        self.generators = {"mask": np.random.default_rng(0)}

    def apply(self):
        return self.generators["mask"].random(3, dtype="float32")


def imports_locally():
    from random import choice

    return choice(range(5))


DRAWS = {
    "np.random": lambda: np.random.normal(size=3),
    "np.random by alias": lambda: normal(),
    "random": lambda: random.gauss(0, 1),
    "random by alias": lambda: uniform(),
    "local import": imports_locally,
    "Generator": lambda: GENERATOR.integers(5),
    "spawned Generator": lambda: GENERATOR.spawn(1)[0].normal(),
    "RandomState": lambda: LEGACY.normal(),
    "Random": lambda: PYTHONS.random(),
    "SystemRandom": lambda: SYSTEM.random(),
    "secrets": lambda: secrets.randbelow(5),
    "cell": (lambda generator: lambda: generator.normal())(np.random.Generator(np.random.MT19937(0))),
    "attribute of self": Dropout().apply,
    "new Generator": lambda: np.random.default_rng().normal(),
    "new Generator by alias": lambda: default_rng().normal(),
    "new bit generator": lambda: np.random.Generator(np.random.Philox()).normal(),
    "new RandomState": lambda: np.random.RandomState().normal(),
    "new Random": lambda: random.Random().random(),
}


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("is_alone", [True, False])
def test_a_draw_is_refused_with_the_way_out(draw, is_alone, request):
    if not is_alone:
        request.getfixturevalue("other_thread")
    # Twice, because normal numbers come in pairs and the second is served from a cache.
    for _ in range(2):
        with pytest.raises(TraceError, match="pass them in as an argument") as caught:
            trace(DRAWS[draw])
        assert caught.value.line.file == __file__


def test_a_generator_among_the_arguments_is_watched():
    with pytest.raises(TraceError, match="a Generator object"):
        trace(lambda x, options: x + options["rng"].normal(), np.ones(3), {"rng": np.random.default_rng(0)})


def test_with_one_thread_a_draw_that_no_code_names_is_refused(monkeypatch):
    monkeypatch.setattr(threading, "active_count", lambda: 1)
    with pytest.raises(TraceError, match="global generator"), watching():
        np.random.normal()


def test_a_draw_in_a_branch_not_taken_is_allowed():
    assert trace(lambda noisy: GENERATOR.normal() + np.random.normal() + SYSTEM.random() if noisy else 1, False) == 1


def test_a_generator_made_from_a_fixed_seed_is_allowed_since_it_repeats_anyway():
    assert trace(lambda: default_rng(1).normal()) == default_rng(1).normal()


def test_libraries_may_seed_generators_for_their_own_ends(tmp_path):
    def function():
        copy.deepcopy(GENERATOR), copy.deepcopy(PYTHONS)
        tempfile.TemporaryFile(dir=tmp_path).close()

    trace(function)


@pytest.mark.parametrize("draw", DRAWS)
def test_another_thread_draws_freely_during_a_trace(draw, other_thread):
    with watching(lambda x: np.sin(x)):
        other_thread(DRAWS[draw])


def test_watching_leaves_the_generators_where_they_were():
    expected = copy.deepcopy(GENERATOR).normal()
    trace(lambda: GENERATOR)
    assert GENERATOR.normal() == expected


def test_an_error_of_the_trace_is_not_replaced():
    with pytest.raises(ZeroDivisionError):
        trace(lambda: (np.random.normal(), 1 / 0))


def test_the_end_of_another_trace_does_not_end_this_watch(other_thread):
    with watching():
        trace(int)
        other_thread(trace, int)
        with pytest.raises(TraceError):
            default_rng()


@pytest.mark.parametrize("function", [int, DRAWS["new Generator"], DRAWS["np.random"]])
def test_a_trace_leaves_nothing_behind(function):
    before = dict(vars(random)), dict(vars(random.Random))
    with contextlib.suppress(TraceError):
        trace(function)
    assert (dict(vars(random)), dict(vars(random.Random))) == before


def test_profilers_and_debuggers_keep_their_hooks():
    assert trace(lambda: (sys.getprofile(), sys.gettrace())) == (sys.getprofile(), sys.gettrace())
