"""The first trials of `nbgraph fuzz`, which take every door and option."""

import pytest
from hypothesis import settings

from nbgraph.testing.worker import drawn

EXAMPLES = settings().max_examples


@pytest.mark.parametrize("part", range(2))
@pytest.mark.parametrize(("is_interpreted", "count"), [(True, 4 * EXAMPLES), (False, EXAMPLES // 5)])
def test_random_trials_do_what_numpy_does(is_interpreted, count, part):
    judged = 0
    for seed in range(part * count, (part + 1) * count):
        trial, program = drawn(is_interpreted, seed)
        try:
            judged += trial.run(program)
        except Exception as error:
            error.add_note(trial.script(program))
            raise
    assert judged > 0.8 * count
