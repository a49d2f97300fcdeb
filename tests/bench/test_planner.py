"""The planner's benchmark reads a problem as it is meant, or says what is wrong."""

import pytest

from bench.planner import read


@pytest.mark.parametrize(
    "text",
    [
        "id,lower,upper,size\n0,0,3,64\n1,2,5,8\n",
        "\ufeffSize, Lower, Upper\r\n64, 0, 3\r\n,,\r\n\r\n8, 2, 5",
        "id;lower;upper;size\ntotal;0;3;64.0\nb;2;5;8\n",
        "\nlower\tupper\tsize\n0\t3\t64\n2\t5\t8\n",
        '"lower","upper","size","note"\n"0","3","64","a, b"\n2,5,8,\n',
    ],
)
def test_columns_are_found_by_name(tmp_path, text):
    (path := tmp_path / "problem.csv").write_bytes(text.encode())
    assert read(path) == [(0, 3, 64), (2, 5, 8)]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "must name lower, upper, size"),
        ("id,lower,upper,size\na,0,3,64\nb,2,5,8\nTotal,2,8,72\n", "line 4 looks like a row of totals"),
        ("lower,upper,size,size\n0,3,64,8\n", "once each"),
        ("lower,upper,size\n0,3,1,024\n", "line 2 has 4 cells"),
        ("lower,upper,size\n\n0,3,1.024\n", "line 3 must give plain integers"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, complaint):
    (path := tmp_path / "problem.csv").write_bytes(text.encode())
    with pytest.raises(ValueError, match=complaint):
        read(path)
