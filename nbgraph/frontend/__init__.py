"""What users call: graphs built by hand, and NumPy functions traced into graphs."""
