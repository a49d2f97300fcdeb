"""Kernel descriptions to machine code, and the means to run that code."""
