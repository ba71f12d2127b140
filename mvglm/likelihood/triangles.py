"""Lower triangles packed by rows, and the calculus of Σ = C·C′ in that packing.

A packed entry of a symmetric matrix stands for both of its places.
"""

from functools import cache

import numpy as np

from mvglm.arrays import Array


@cache
def triangle(size: int) -> tuple[Array, Array]:
    """The row and the column of each packed entry."""
    rows, columns = np.tril_indices(size)
    return rows, columns


@cache
def places(size: int) -> Array:
    """(size, size): where each entry, or its mirror image, is packed."""
    rows, columns = triangle(size)
    found = np.empty((size, size), np.intp)
    found[rows, columns] = found[columns, rows] = np.arange(len(rows))
    return found


def product_jacobian(mixing: Array, factor: Array) -> Array:
    """∂ packed(M·C·C′·M′) / ∂ packed(C), for M (..., m, q) and a lower triangular C (q, q)."""
    (p, q), (i, j) = triangle(mixing.shape[-2]), triangle(len(factor))
    left, right = mixing[..., i], (mixing @ factor)[..., j]
    return left[..., p, :] * right[..., q, :] + left[..., q, :] * right[..., p, :]


def product_curvature(slopes: Array) -> Array:
    """The second derivatives by packed(C) of Σ_pq slopes_pq·(C·C′)_pq, for symmetric slopes."""
    i, j = triangle(slopes.shape[-1])
    return slopes[..., i[:, None], i] * (2.0 * (j[:, None] == j))


def unpacked_slopes(gradient: Array, size: int) -> Array:
    """A gradient by packed entries, shared out over the places of the symmetric matrix."""
    return gradient[..., places(size)] * (1 + np.eye(size)) / 2


def cholesky_jacobian(factor: Array) -> Array:
    """∂ packed(C) / ∂ packed(Σ) for factors (n, m, m): dC = C·lower(C⁻¹·dΣ·C⁻ᵀ)."""
    size = factor.shape[-1]
    i, j = triangle(size)
    inverse = np.linalg.inv(factor)
    lower = np.tri(size) - np.eye(size) / 2
    left, right = (factor[:, i] * lower.T[j]) @ inverse, inverse[:, j]
    return (left[..., i] * right[..., j] + left[..., j] * right[..., i]) * np.where(i == j, 0.5, 1)
