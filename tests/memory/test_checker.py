"""The checker catches faults planted in a sound plan."""

import pytest

from nbgraph.errors import InternalError
from nbgraph.memory import attempts, plan
from nbgraph.memory.checker import check_plan

LIFETIMES = [(0, 2, 48), (1, 3, 16), (2, 4, 17)]


def test_a_sound_plan_passes():
    check_plan(LIFETIMES, [0, 48, 16], 64, 16)


@pytest.mark.parametrize(
    ("offsets", "arena_bytes", "complaint"),
    [
        pytest.param([0, 0, 16], 64, "byte 0 to both buffers 0 and 1 at time 1", id="same offset"),
        pytest.param([0, 16, 32], 64, "byte 16 to both buffers 0 and 1", id="one inside another"),
        pytest.param([0, 48, 32], 64, "byte 48 to both buffers 1 and 2 at time 2", id="one byte"),
        pytest.param([0, 48, 8], 64, "buffer 2.*not an aligned place", id="misaligned"),
        pytest.param([0, 48, -16], 64, "buffer 2.*offset -16", id="before the arena"),
        pytest.param([0, 48, 16], 63, "buffer 1.*arena of 63", id="past the arena"),
        pytest.param([0, 48], 64, "2 offsets for 3 buffers", id="missing offset"),
    ],
)
def test_a_planted_fault_is_named(offsets, arena_bytes, complaint):
    with pytest.raises(InternalError, match=complaint):
        check_plan(LIFETIMES, offsets, arena_bytes, 16)


def test_a_faulty_placement_never_reaches_the_caller(monkeypatch):
    def all_at_zero(buffers):
        return [0] * len(buffers)

    monkeypatch.setattr(attempts, "_HEURISTICS", [attempts._Heuristic(all_at_zero, lambda *buffer: buffer)])
    monkeypatch.setitem(attempts._MOST_BUFFERS, all_at_zero, 10)
    with pytest.raises(InternalError, match="to both buffers"):
        plan(LIFETIMES)
