"""The benchmark: nbgraph against NumPy on ordinary programs. Run it with `python bench/run.py`."""
