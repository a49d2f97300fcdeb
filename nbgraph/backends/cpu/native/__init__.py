"""The native side of a call: matching its arguments, allocating its results and replaying its steps."""
