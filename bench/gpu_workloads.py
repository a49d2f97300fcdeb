"""Arguments for each workload that fill a large GPU: several times its cache, or enough arithmetic to hide launches."""

from bench.workloads import F32, F64, WORKLOADS, normal, uniform

_LARGE_ARGUMENTS = {
    "fma_relu_big": normal(F32, 1 << 26, 1 << 26, 1 << 26),
    "gelu": normal(F32, 1 << 27),
    "black_scholes": uniform(F64, 1 << 25, 1 << 25, 1 << 25),
    "softmax": normal(F32, (1 << 17, 1024)),
    "layer_norm": normal(F32, (1 << 17, 768), 768, 768),
    "heat_stencil": normal(F64, (8192, 8192)),
    "nbody": uniform(F64, (8192, 3), 8192),
    "nearest_centre": normal(F32, (1 << 20, 16), (32, 16)),
    "lorenz_rk4": normal(F64, 1 << 24),
    "logistic_grad": uniform(F64, (1 << 21, 32), 1 << 21, 32, low=0.0, high=0.3),
    "mlp_batch1": normal(F32, (1, 8192), (8192, 8192), 8192, (8192, 4096), 4096, (4096, 10), 10, scale=0.02),
    "mlp_train_step": normal(F32, (8192, 784), (8192, 10), (784, 4096), 4096, (4096, 10), 10, scale=0.1),
    "transformer_block": normal(
        F32, (2048, 1024), (1024, 3072), (1024, 1024), (1024, 4096), (4096, 1024), 1024, 1024, scale=0.1
    ),
}

SIZES = {"own": WORKLOADS, "large": {name: (WORKLOADS[name][0], make) for name, make in _LARGE_ARGUMENTS.items()}}
