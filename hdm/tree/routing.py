"""The arithmetic of routing, on lists of pairs sorted by node. It runs on the host in float64 for every back end.

Import this where it is used: it brings Numba, without which a compiled program starts much sooner.
"""

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Index
from hdm_kernels.jit import inline, kernel


@inline
def _recommend(logits: NDArray, arity: int, threshold: float, scores: NDArray, log_scores: NDArray) -> None:
    """Score one pair's children (eq. 1), then prune and renormalise (Algorithm 1); a pruned child's log is -inf.

    The last child's logit is 0, so two children give the paper's sigmoid. The first best child is always kept.
    """
    best = arity - 1
    log_scores[best] = 0.0
    for child in range(arity - 2, -1, -1):
        log_scores[child] = logits[child]
        if not logits[child] < log_scores[best]:  # a NaN is "best" too, and so reaches the result
            best = child
    top, total, kept = log_scores[best], 0.0, 0.0
    for child in range(arity):
        log_scores[child] -= top
        scores[child] = 1.0 if child == best else np.exp(log_scores[child])
        total += scores[child]
    for child in range(arity):
        if child != best and scores[child] < threshold * total:
            scores[child], log_scores[child] = 0.0, -np.inf
        kept += scores[child]
    log_kept = np.log(kept)
    for child in range(arity):
        scores[child] /= kept
        log_scores[child] -= log_kept


@kernel
def recommend(logits: NDArray, node: Index, arity: Index, threshold: float) -> tuple[NDArray, NDArray]:
    """Return each pair's scores after pruning, and their logs; both (pairs, widest arity)."""
    n, widest = len(node), logits.shape[1] + 1
    scores, log_scores = np.zeros((n, widest)), np.empty((n, widest))
    for pair in range(n):
        _recommend(logits[pair], arity[node[pair]], threshold, scores[pair], log_scores[pair])
    return scores, log_scores


@kernel
def children(
    log_scores: NDArray, node: Index, log_weight: NDArray, arity: Index, first_child: Index
) -> tuple[Index, Index, NDArray]:
    """Return the node, the parent pair and the log path weight (eq. 3) of each child whose score is not 0."""
    n, widest = log_scores.shape
    child_node, parent, child_weight = (
        np.empty(n * widest, np.int64),
        np.empty(n * widest, np.int64),
        np.empty(n * widest),
    )
    start = count = 0
    while start < n:
        end = start + 1
        while end < n and node[end] == node[start]:
            end += 1
        for branch in range(arity[node[start]]):  # branch by branch, which leaves the children sorted by node
            for pair in range(start, end):
                if log_scores[pair, branch] != -np.inf:
                    child_node[count], parent[count] = first_child[node[start]] + branch, pair
                    child_weight[count] = log_weight[pair] + log_scores[pair, branch]
                    count += 1
        start = end
    return child_node[:count], parent[:count], child_weight[:count]


@kernel
def recommend_backward(
    scores: NDArray, node: Index, arity: Index, first_child: Index, child_node: Index, parent: Index, below: NDArray
) -> NDArray:
    """Return dL/d(logits): eqs. 7 and 11 in one rule that divides by nothing.

    `below` is, for each child, G = the sum of dL/d(log w) over its leaves. Then d_logit_j = G_j - s_j sum_k G_k. It is
    summed as (1 - s_j) G_j - s_j (the others' G), with 1 - s_j as the others' scores, so that nothing cancels.
    """
    n, widest = scores.shape
    d_logits = np.zeros((n, widest - 1))
    for child in range(len(parent)):
        pair = parent[child]
        branch, branches = child_node[child] - first_child[node[pair]], arity[node[pair]]
        for other in range(branches):
            if other != branch:
                if branch < branches - 1:
                    d_logits[pair, branch] += scores[pair, other] * below[child]
                if other < branches - 1:
                    d_logits[pair, other] -= scores[pair, other] * below[child]
    return d_logits


@kernel
def rows_above(values: NDArray, limit: float) -> Index:
    """Return the rows in which the size of any value is above `limit`."""
    rows, count = np.empty(len(values), np.int64), 0
    for row in range(len(values)):
        is_above = False
        for i in range(values.shape[1]):
            is_above |= abs(values[row, i]) > limit
        rows[count] = row
        count += is_above
    return rows[:count]


@kernel
def cut(
    node: Index,
    case: Index,
    log_weight: NDArray,
    best: NDArray,
    column: Index,
    is_leaf: NDArray,
    free: NDArray,
    tolerance: float,
    found: NDArray,
    dropped: NDArray,
) -> Index:
    """Return the pairs that bounded training keeps.

    A pair can add at most its path weight times `best[node, column[case]]` to its case's result. It is dropped if that
    is under `tolerance` of the case's total, unless it is the case's largest or its node is `free` of cost. The total
    counts the leaves of earlier levels: those kept are added to `found`, and all that is dropped to `dropped`.
    """
    bound, total, largest = np.empty(len(node)), found.copy(), np.zeros(len(found))
    for pair in range(len(node)):
        bound[pair] = np.exp(log_weight[pair]) * best[node[pair], column[case[pair]]]
        total[case[pair]] += bound[pair]
        largest[case[pair]] = max(largest[case[pair]], bound[pair])
    kept, count = np.empty(len(node), np.int64), 0
    for pair in range(len(node)):
        owner = case[pair]
        if bound[pair] < min(tolerance * total[owner], largest[owner]) and not free[node[pair]]:
            dropped[owner] += bound[pair]
        else:
            found[owner] += bound[pair] * is_leaf[node[pair]]
            kept[count] = pair
            count += 1
    return kept[:count]


@kernel
def weighted_sums(groups: Index, n_groups: int, weights: NDArray, values: NDArray) -> NDArray:
    """Return, for each group, the sum of weight times row of `values` over its members; eq. 2 if they are leaves."""
    sums = np.zeros((n_groups, values.shape[1]))
    for member in range(len(groups)):
        for i in range(values.shape[1]):
            sums[groups[member], i] += weights[member] * values[member, i]
    return sums


@kernel
def weighted_sums_backward(
    groups: Index, weights: NDArray, values: NDArray, d_sums: NDArray
) -> tuple[NDArray, NDArray]:
    """Return dL/d(log weights) and dL/d(values)."""
    d_log_weights, d_values = np.empty(len(groups)), np.empty(values.shape)
    for member in range(len(groups)):
        total = 0.0
        for i in range(values.shape[1]):
            d_values[member, i] = gradient = weights[member] * d_sums[groups[member], i]
            total += gradient * values[member, i]
        d_log_weights[member] = total
    return d_log_weights, d_values


@kernel
def softmax(logits: NDArray) -> NDArray:
    shares = np.empty_like(logits)
    for row in range(len(logits)):
        top, total = logits[row].max(), 0.0
        for i in range(logits.shape[1]):
            shares[row, i] = np.exp(logits[row, i] - top)
            total += shares[row, i]
        for i in range(logits.shape[1]):
            shares[row, i] /= total
    return shares
