import pytest

import nbgraph as ng


@pytest.fixture
def graph():
    return ng.Graph()


@pytest.fixture
def x(graph):
    return graph.input("x", 4, "float32")


@pytest.fixture
def y(graph):
    return graph.input("y", 4, "float32")
