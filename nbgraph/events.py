"""The events that plugins receive."""

from nbgraph.runtime.events import Event, RunFinished, RunStarted, StaticMemAlloc, StepFinished, StepStarted

__all__ = ["Event", "RunFinished", "RunStarted", "StaticMemAlloc", "StepFinished", "StepStarted"]
