"""Small linear systems inside compiled kernels, where a call to LAPACK would cost more than the sums."""

import math

from luxfix.arrays import Floats
from luxfix.compiled import inner_kernel


@inner_kernel
def solve_positive(matrix: Floats, vector: Floats, size: int) -> None:
    """Solve the leading `size` rows of a positive definite system, in place: `vector` becomes the answer.

    Only the upper triangle is read.
    """
    for pivot in range(size):
        for row in range(pivot + 1, size):
            if matrix[pivot, row]:  # a variable that is held has none but its own entry
                factor = matrix[pivot, row] / matrix[pivot, pivot]
                for column in range(row, size):
                    matrix[row, column] -= factor * matrix[pivot, column]
                vector[row] -= factor * vector[pivot]
    for row in range(size - 1, -1, -1):
        for column in range(row + 1, size):
            vector[row] -= matrix[row, column] * vector[column]
        vector[row] /= matrix[row, row]


@inner_kernel
def invert_positive(matrix: Floats) -> float:
    """Invert a positive definite matrix in place, by Gauss and Jordan's rule. Return its log-determinant."""
    log_determinant = 0.0
    for pivot in range(len(matrix)):
        log_determinant += math.log(abs(matrix[pivot, pivot]))  # rounding may leave a tiny one negative
        scale, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1.0
        for column in range(len(matrix)):
            matrix[pivot, column] *= scale
        for row in range(len(matrix)):
            if row != pivot:
                factor, matrix[row, pivot] = matrix[row, pivot], 0.0
                for column in range(len(matrix)):
                    matrix[row, column] -= factor * matrix[pivot, column]
    return log_determinant


@inner_kernel
def clear(target: Floats) -> None:
    for index in range(len(target)):
        target[index] = 0.0


@inner_kernel
def add_scaled(target: Floats, factor: float, source: Floats) -> None:
    for index in range(len(target)):
        target[index] += factor * source[index]


@inner_kernel
def inner(first: Floats, second: Floats) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total
