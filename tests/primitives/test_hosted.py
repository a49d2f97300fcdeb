import numpy as np
import pytest

import nbgraph as ng


@pytest.mark.parametrize(("returned", "error"), [(300, ng.RangeError), ([[1], [1, 2]], ng.ShapeError)])
def test_a_result_that_makes_no_array_names_its_step(returned, error):
    with pytest.raises(error, match=r"host_call.*int8\[\]"):
        ng.jit(lambda x: ng.host_call(lambda _: returned, x, x))(np.zeros((), np.int8))
