"""The CUDA back end. Importing it needs neither numba-cuda nor a driver.

`strategy` decides how threads share a nest, `emit` writes that as `@cuda.jit` source and `toolchain` compiles it.
A `Gpu` is a real card (`driver`) or Numba's `simulator`. On either, `launches` runs nests on given base addresses,
and `arrays` exchanges memory with other libraries.
"""
