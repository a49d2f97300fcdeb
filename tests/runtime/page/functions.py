"""Functions with every kind of plan that a page must show."""

import json
import re

import numpy as np

import nbgraph as ng
from tests.graphs import S1, noise

HOSTILE = '</script><img src=x onerror="document.title=1"><!-- $style & \\ \u2028 \ud800 \u00e9'


def facts(function):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', function.to_html())[1])


def products(**options):
    def three_products(x):
        first = x @ x
        second = np.tanh(first @ x) + 1
        return second @ first

    return ng.jit(three_products, **options).compile(noise(8, 8))


def chain(count):
    """So many steps, with lifetimes of many lengths."""
    graph = ng.Graph()
    values = [graph.input("x", 64, "float32")]
    for at in range(count):
        values.append(values[-1] + values[at - at % 7 if at % 5 else at // 2])
    return graph.compile(values[-1], opt_level=0)


def loops():
    def settle(x):
        def turn(y, _):
            return ng.cond(y.sum() > 0, lambda y: (y @ x) @ y, lambda y: -y, y), None

        return ng.scan(turn, x @ x, length=3)[0] @ x

    return ng.jit(settle).compile(noise(8, 8))


def streams():
    graph = ng.Graph()
    x = graph.input("x", (8, 8), "float32")
    y = ng.ops.copy(x, S1)
    return graph.compile([(x @ x) @ x, (y @ y) @ y])


def stages(**options):
    graph = ng.Graph()
    x = graph.input("x", 64, "float32")
    y = x[x > 0]
    function = graph.compile((y + 1) * 2 - y, opt_level=0, **options)
    function(noise(64))
    return function


def padded():
    return ng.jit(lambda x: np.pad(x @ x, 1)[1:].sum(axis=0), opt_level=0).compile(noise(8, 8))


def hostile():
    graph = ng.Graph()
    x = graph.input(HOSTILE, (8, 8), "float32")
    y = x @ x  # </script><b id="bold">
    y.name = HOSTILE
    return graph.compile(y @ x)
