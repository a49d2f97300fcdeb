"""From a graph of concrete shapes to a `Program`. `schedule` calls the stages in order."""

from nbgraph.schedule.pipeline import schedule
from nbgraph.schedule.program import Block, Buffer, Dependency, OprRecord, Place, Program, Step, VarRecord
from nbgraph.schedule.request import Output, Request

__all__ = [
    "Block",
    "Buffer",
    "Dependency",
    "OprRecord",
    "Output",
    "Place",
    "Program",
    "Request",
    "Step",
    "VarRecord",
    "schedule",
]
