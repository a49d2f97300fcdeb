"""From a graph of concrete shapes to a `Program`. `schedule` calls the stages in order."""

from nbgraph.schedule.lowering import Output
from nbgraph.schedule.pipeline import schedule
from nbgraph.schedule.program import Buffer, Opr, Place, Program, Step

__all__ = ["Buffer", "Opr", "Output", "Place", "Program", "Step", "schedule"]
