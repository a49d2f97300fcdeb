"""Runs a NumPy function once on stand-ins for its arguments, and makes a variant of what it did."""
