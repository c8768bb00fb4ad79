"""Slow and obviously right: one sample and one value at a time, sharing no code with the engine."""

import math

import numpy as np

import hdm
from hdm.engine.layers import Constant, Pick


def _two(value):
    return value if isinstance(value, tuple) else (value, value)


def slide(image, size, stride, padding, fill, function):
    (height, width), (down, across) = _two(size), _two(stride)
    top, left = (height // 2, width // 2) if padding == "same" else _two(padding)
    image = np.pad(image, [(top, top), (left, left), (0, 0)], constant_values=fill)
    return np.array(
        [
            [function(image[y : y + height, x : x + width]) for x in range(0, image.shape[1] - width + 1, across)]
            for y in range(0, image.shape[0] - height + 1, down)
        ]
    )


def add_terms(terms, values):
    return np.array([sum(np.sign(term) * values.flat[abs(term) - 1] for term in row) for row in terms], float)


def layer_output(layer, arrays, x):
    match layer:
        case hdm.Dense():
            return arrays["weights"] @ x.ravel() + arrays["bias"]
        case hdm.Conv():
            return arrays["bias"] + slide(
                x,
                layer.size,
                layer.stride,
                layer.padding,
                0,
                lambda window: (arrays["weights"] * window).sum(axis=(1, 2, 3)),
            )
        case hdm.TernaryConv() if x.ndim == 3:
            return slide(
                x, layer.size, layer.stride, layer.padding, 0, lambda window: add_terms(arrays["terms"], window)
            )
        case hdm.TernaryConv() | Pick():
            return add_terms(arrays["terms"], x)
        case hdm.MaxPool():
            return slide(
                x,
                layer.size,
                layer.stride or layer.size,
                layer.padding,
                -np.inf,
                lambda window: window.max(axis=(0, 1)),
            )
        case hdm.AveragePool(size=None):
            return x.mean(axis=(0, 1), keepdims=True)
        case hdm.AveragePool():
            return slide(x, layer.size, layer.stride, layer.padding, 0, lambda window: window.mean(axis=(0, 1)))
        case hdm.DepthwiseConv():
            kernel = arrays["weights"]
            return arrays["bias"] + slide(
                x, layer.size, layer.stride, layer.padding, 0, lambda window: (kernel * window).sum(axis=(0, 1))
            )
        case hdm.GroupNorm():
            groups = [
                (group - group.mean()) / np.sqrt(group.var() + 1e-5) for group in np.split(x, layer.groups, axis=-1)
            ]
            return arrays["gain"] * np.concatenate(groups, axis=-1) + arrays["bias"]
        case hdm.Residual():
            return x + chain_output(layer.layers, arrays, x, None)
        case Constant():
            return arrays["value"]
    return {hdm.ReLU: np.maximum(x, 0), hdm.Tanh: np.tanh(x), hdm.Sigmoid: 1 / (1 + np.exp(-x)), hdm.Dropout: x}[
        type(layer)
    ]


def under(prefix, arrays):
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def chain_output(layers, arrays, x, sample):
    for position, layer in enumerate(layers):
        x = sample if isinstance(layer, hdm.Input) else layer_output(layer, under(f"{position}.", arrays), x)
    return x


def network_output(network, blocks, slot, x, sample=None):
    if not network:
        return x
    arrays = {name: block[slot] for name, block in under(f"{network.name}.", blocks).items()}
    return chain_output(network.layers, arrays, x, sample)


def exit_logit(gates, level, outputs):
    second, first = np.sort(softmax(outputs))[-2:]
    confidence = first - second if gates.confidence == "gap" else 1 / (1 + math.exp(-outputs[-1]))
    return (confidence - gates.thresholds[level]) / gates.softness


def softmax(logits):
    shares = [math.exp(logit - max(logits)) for logit in logits]
    return np.array(shares) / sum(shares)


def algorithm_1(scores, threshold):
    """Line by line as in the paper, except that the best child is kept where the paper would divide 0 by 0."""
    scores, best, total = list(scores), np.argmax(scores), 0.0
    for j in range(len(scores)):
        if scores[j] < threshold and j != best:
            scores[j] = 0.0
        else:
            total += scores[j]
    return [score / total for score in scores]


def run(machine, x, threshold):
    """Return the prediction for one scaled sample, and the path weight of every node visited."""
    plan, blocks, weights = machine.plan, machine.weights.arrays(), {}
    arity, levels = plan.tree.arity.tolist(), plan.tree.level.tolist()

    sample, gates = x, plan.architecture.gates

    def visit(node, x, weight, answer=None):
        weights[node], level = weight, plan.levels[levels[node]]
        slot = sum(levels[other] == levels[node] and bool(arity[other]) == bool(arity[node]) for other in range(node))
        if not arity[node]:
            if machine.table is not None:
                return weight * machine.table[arity[:node].count(0)]
            slot -= isinstance(gates, hdm.Exits)  # an exit, which comes first, has no weights
            output = network_output(level.leaf, blocks, slot, x, sample) if answer is None else answer
            return weight * (softmax(output) if machine.probabilities else output)
        x = network_output(level.mapping, blocks, slot, x)
        logits, answers = network_output(level.router, blocks, slot, x), [None] * arity[node]
        if isinstance(gates, hdm.Exits):
            logits, answers[0] = [exit_logit(gates, levels[node], logits)], logits[: plan.n_outputs]
        scores = algorithm_1(softmax([*logits[: arity[node] - 1], 0.0]), threshold)
        first = plan.tree.n_trees + sum(arity[:node])
        return sum(visit(first + j, x, weight * score, answers[j]) for j, score in enumerate(scores) if score > 0)

    x = network_output(plan.stem, blocks, 0, x)
    return np.mean([visit(root, x, 1.0) for root in range(plan.tree.n_trees)], axis=0), weights
