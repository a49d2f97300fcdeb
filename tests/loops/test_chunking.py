import numpy as np
import pytest

from nbgraph.loops.chunking import split_reductions
from nbgraph.loops.nest import Access, NestBuilder, Reduce
from nbgraph.loops.numbers import INT64
from tests.compare import assert_compiles, noise


def total(*extents):
    builder, axes = NestBuilder(extents, 0), tuple(range(len(extents)))
    terms = builder.load(INT64, Access(0, 0, (8,) * len(extents)))
    builder.store(Access(1, 0, (0,) * len(extents)), builder.add(Reduce(INT64, "sum", axes, (terms,))))
    return builder.finish()


@pytest.mark.parametrize("wanted", [2, 3, 32])
def test_chunks_cover_the_terms_and_leave_every_reduction_an_axis(wanted):
    for extent in range(2, 300):
        nests, _ = split_reductions(whole := total(extent, 5), lambda *_: wanted, scratch=2)
        assert all(op.axes for nest in nests for op in nest.reductions.values())
        assert sum(nest.size for nest in nests[:-1] or nests) == whole.size


def test_a_long_sum_over_two_axes_of_which_the_first_makes_no_two_chunks():
    assert_compiles(lambda x: x.sum((0, 2)), noise(3, 12, 3000, dtype=np.int64))
