"""Where the channels of a network's images lie in memory.

With the channels last, a convolution reads its windows where they lie and its filters come packed, so a call packs
nothing. That takes filters that are constant, and a second convolution to make up for turning the images round.
"""

from collections.abc import Mapping

from nbgraph.graph import Device
from nbgraph.primitives import Constant, Node
from nbgraph.primitives.windows import AvgPool2d, Conv2d, MaxPool2d

_WINDOWED = frozenset({Conv2d, MaxPool2d, AvgPool2d})


def with_channels_last(devices: Mapping[Node, Device]) -> set[Node]:
    """The convolutions and pools that should give their images so. Elementwise work follows its operands."""
    windowed = [node for node, device in devices.items() if type(node.operation) in _WINDOWED and device.kind == "cpu"]
    convolutions = {node for node in windowed if type(node.operation) is Conv2d}
    fixed = {node for node in convolutions if type(node.inputs[1].node.operation) is Constant}
    return set(windowed) - (convolutions - fixed) if len(fixed) > 1 else set()
