"""The CPU back end: `@njit` kernels of explicit vector IR, and the native code that replays them."""
