"""The test of `correlate` for an outcome of many values, in NumPy and SciPy. docs/statistics.md defines it."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special, stats

Array = NDArray[np.float64]
NODE_COUNT, MAX_RESAMPLED_P = 1024, 0.1


def compute_tails(weights: Array, thresholds: Array, design_effects: Array, draws: Array) -> Array:
    """The saddlepoint tail of each row of `weights` times independent draws from `draws`."""
    grid = np.arange(1 - NODE_COUNT, NODE_COUNT) / NODE_COUNT
    nodes = grid / (1 - abs(grid))
    exponents = np.outer(nodes, draws)
    values, tilted = special.logsumexp(exponents, axis=1, b=1 / len(draws)), special.softmax(exponents, axis=1)
    slopes = tilted @ draws
    curvatures = np.maximum(tilted @ draws**2 - slopes**2, 0)
    weights, thresholds = weights * np.sign(thresholds)[:, None], abs(thresholds)
    tilts, lows, highs = thresholds.copy(), np.zeros_like(thresholds), np.full_like(thresholds, np.inf)
    value, curvature, active = lows.copy(), lows.copy(), np.arange(len(tilts))
    for _ in range(60):
        rows = weights[active]
        points = rows * tilts[active, None]
        index = np.rint(NODE_COUNT * points / (1 + abs(points))).astype(int).clip(1 - NODE_COUNT, NODE_COUNT - 1)
        index += NODE_COUNT - 1
        step, first, second = points - nodes[index], slopes[index], curvatures[index]
        value[active] = (values[index] + step * (first + step * second / 2)).sum(1)
        curvature[active] = (rows * rows * second).sum(1)
        error = thresholds[active] - (rows * (first + step * second)).sum(1)
        is_open = abs(error) > 1e-4 * np.sqrt(curvature[active])
        active, error = active[is_open], error[is_open]
        if not len(active):
            break
        lows[active] = np.where(error > 0, tilts[active], lows[active])
        highs[active] = np.where(error > 0, highs[active], tilts[active])
        newton, limit = tilts[active] + error / curvature[active], np.minimum(highs[active], 4 * tilts[active])
        tilts[active] = np.where((lows[active] < newton) & (newton < limit), newton, (lows[active] + limit) / 2)
    root = np.sqrt(2 * (tilts * thresholds - value) / design_effects)
    z = root + np.log(tilts * np.sqrt(curvature / design_effects) / root) / root
    return np.asarray(np.minimum(stats.norm.sf(z), np.exp(-root * root / 2)))


def compute_associations(
    features: Array, outcome: Array, controls: Array, clusters: set[frozenset[int]]
) -> tuple[Array, Array]:
    """r and p of each row of `features`. `clusters` has the column indices of each dialogue's people."""
    count = len(outcome)
    basis = np.linalg.qr(np.column_stack([np.ones(count), controls]))[0]
    degrees = count - basis.shape[1] - 1
    x, y = features - features @ basis @ basis.T, outcome - basis @ (basis.T @ outcome)
    x, y = x / np.linalg.norm(x, axis=1, keepdims=True), y / np.linalg.norm(y)
    r = x @ y
    influences = x * (y - r[:, None] * x) / (1 - (basis**2).sum(1) - x * x)
    robust = (influences**2).sum(1)
    p = 2 * stats.t.sf(abs(r) / np.sqrt(np.maximum(robust, (1 - r * r) / degrees)), degrees)
    pairs = np.array([(a, b) for members in clusters for a in members for b in members if a != b]).reshape(-1, 2)
    adjacency = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    if len(pairs):
        clustered = (robust + ((influences @ adjacency) * influences).sum(1)) * len(clusters) / (len(clusters) - 1)
        p = np.maximum(p, 2 * stats.t.sf(abs(r) / np.sqrt(np.maximum(clustered, 1e-24)), len(clusters) - 1))
    small = p <= MAX_RESAMPLED_P
    products = x[small] * y - r[small, None] / count
    design_effects = np.maximum(1, 1 + ((products @ adjacency) * products).sum(1) / (products**2).sum(1))
    tails = compute_tails(x[small], r[small] * np.sqrt(degrees + 1), design_effects, y * np.sqrt(count))
    p[small] = np.maximum(p[small], np.minimum(2 * tails, 1))
    return r, p
