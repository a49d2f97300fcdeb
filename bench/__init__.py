"""The benchmark: nbgraph against NumPy and its peers on ordinary programs. Run it with `python bench/run.py`."""
