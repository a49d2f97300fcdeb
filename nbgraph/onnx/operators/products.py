"""Products of matrices and tensors."""

import numpy as np

from nbgraph.errors import ShapeError
from nbgraph.onnx.operators.registry import operator
from nbgraph.onnx.operators.values import Tensor, cast, together


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    a, b = together(a, b)
    return a @ b


@operator("Gemm")
def gemm(
    a: Tensor, b: Tensor, c: Tensor = None, *, alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0
) -> Tensor:
    if b.ndim != 2:
        raise ShapeError(f"Gemm's second factor must be a matrix, and has the shape {b.shape}")
    product = np.matmul(a.swapaxes(-1, -2) if transA and a.ndim > 1 else a, b.T if transB else b)
    product = product if alpha == 1 else alpha * product
    return cast(product if c is None or beta == 0 else product + (c if beta == 1 else beta * c), a.dtype)


@operator("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    return np.einsum(equation.replace(" ", ""), *together(*operands))


@operator("Det", remark="a host step factorises")
def determinant(x: Tensor) -> Tensor:
    return np.linalg.det(x)
