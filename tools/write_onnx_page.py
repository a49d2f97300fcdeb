"""Writes docs/onnx.md from the registry of operators: `python tools/write_onnx_page.py`."""

import textwrap
from collections import defaultdict
from pathlib import Path

from onnx import defs

from nbgraph.onnx.operators import BY_DEFINITION, RULES
from nbgraph.onnx.reading import NEWEST_OPSETS, OLDEST_OPSET

# ruff: noqa: E501  (a row of a table cannot be wrapped)
TEMPLATE = """\
# ONNX models

<!-- Written by tools/write_onnx_page.py. Edit that script, and run it. -->

With the extra `nbgraph[onnx]`, `ng.onnx.load` makes a compiled function of a model of opset {oldest} to {newest}.

```python
import numpy as np
import nbgraph as ng

model = ng.onnx.load("resnet18.onnx")  # or a ModelProto. The options are those of jit
print(*model.inputs)  # 'image': float32[batch, 3, 224, 224]

images = np.zeros((8, 3, 224, 224), np.float32)
scores = model(image=images)["scores"]  # or model({{"image": images}}), which takes any name
print(model.compile(image=images).explain())  # each step names its nodes
```

A model is traced for each set of input shapes, as [`jit`](jit.md) traces a function, and later calls are native.
`model.compile` gives the `Executable` of one set, which is called in the same way and can be [saved](saving.md). A model
[pickles](workers.md), and can be called inside `jit` and `grad`.

| | |
|---|---|
| inputs | arrays of the declared dtype and shape, with any strides. A Python number serves for one with no axes. A symbolic dimension has one value in a call. An initializer is no input, even if the graph lists it as one |
| outputs | a dict of new arrays in C's order |
| `model.inputs`, `model.outputs` | a `Port` for each, whose `shape` has a number, a name or `None` for each axis. It is `None` if the rank is not declared |
| dtypes | bool, the integers of 8 to 64 bits, float32 and float64. Not float16, bfloat16, smaller types, strings, sequences, optionals, maps or sparse tensors |

`ng.onnx.backend` is ONNX's standard interface, so `onnx.backend.test.BackendTest(ng.onnx.backend)` takes it.

## What is done when

- **At load,** what follows from the weights alone is computed. A convolution takes batch normalisation, and constant
  factors and terms for its channels, into its filters and bias. `Log(ReduceSum(Exp(x)))` becomes `ReduceLogSumExp`. The
  model's own functions are written out.
- **While tracing,** arithmetic on shapes is done, and leaves no step.
- **In each call,** a shape, an axis or a count that follows from the contents of an input is
  [decided](jit.md#lengths-that-follow-from-data) first, and each new value is traced. That holds for the lengths of
  `NonZero`, `Compress`, `Unique` and `NonMaxSuppression` too. Such a call runs some Python.

## If, Loop and Scan

They are [native loops and branches](loops.md) if each of their values keeps one shape. Other cases are decided:

| | |
|---|---|
| an `If` whose branches differ in shape, or of which one does not fit the inputs | is traced for each outcome |
| a `Loop` with stacked outputs | is traced for each number of turns. If it can stop early, it runs twice, first to count |
| a `Loop` whose shapes change from turn to turn | is written out, up to 1,000 turns |
| a `Scan` with a shape that follows from the data | is refused |

## Bad models

| error | for |
|---|---|
| `UnsupportedError` | operators, attributes and types that are not supported, listed all at once by `load`. What a remark below excludes is refused by the first call |
| `FormatError` | a model that is truncated, corrupt, cyclic or of a newer version; a tensor whose declared size is not that of its data; external data that is not a file in the model's folder |
| `ArgumentError`, `DTypeError`, `ShapeError` | a missing, extra or misshapen input, with what was expected |

An error of a node names it, as in `at model.onnx:15: Gather '/embeddings/Gather'`. External data may not be reached
by an absolute path, `..` or a link that leads out of the folder. If the model is a link itself, as in Hugging Face's cache,
the folder that it leads to counts too.

## Operators

Each has the meaning of the model's opset. All are native kernels or views, unless a remark names a host step.

| subject | operators |
|---|---|
{subjects}
| ONNX's own definition by other operators | {defined} |

| operator | remark |
|---|---|
{remarks}

These of the default domain are not supported:

{missing}

## Conformance

Of the 2,228 node tests of ONNX 1.24, 1,767 pass through `ng.onnx.backend`, and the other 461 are refused by name.
`tools/test tests/onnx/test_nodes.py` runs them.
"""


def listed(names):
    return " ".join(f"`{name}`" for name in sorted(names))


def subject_of(rule):
    return getattr(rule.function, "func", rule.function).__module__.rpartition(".")[2]


def page():
    by_subject = defaultdict(list)
    for name, rules in RULES.items():
        by_subject[subject_of(rules[0])].append(name)
    known = {schema.name for schema in defs.get_all_schemas() if defs.has(schema.name, NEWEST_OPSETS[""])}
    remarks = sorted((name, rules[0].remark) for name, rules in RULES.items() if rules[0].remark)
    return TEMPLATE.format(
        oldest=OLDEST_OPSET,
        newest=NEWEST_OPSETS[""],
        subjects="\n".join(f"| {subject} | {listed(names)} |" for subject, names in sorted(by_subject.items())),
        defined=listed(BY_DEFINITION),
        remarks="\n".join(f"| `{name}` | {remark} |" for name, remark in remarks),
        missing=textwrap.fill(listed(known - RULES.keys() - BY_DEFINITION), 120),
    )


if __name__ == "__main__":
    (Path(__file__).parent.parent / "docs" / "onnx.md").write_text(page(), encoding="utf-8")
