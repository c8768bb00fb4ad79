"""The reference back end itself: its gradients against finite differences, and its results against known ones."""

from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdm_kernels import get_ops
from hdm_kernels.geometry import Heads
from tests.kernels.test_contract import seeds, two, windows

reference = get_ops("numpy")
smooth_activations = st.sampled_from(["identity", "sigmoid", "tanh"])
SLOTS = np.array([0, 0, 1])
EVERY_PAIR = np.arange(3)


def assert_gradients(forward, arrays, rng):
    """`forward` takes the arrays, of which the first is x and any others are weights and a bias."""
    y, backward = forward(*arrays)
    dy = rng.normal(size=y.shape)
    grads = [np.zeros_like(array) for array in arrays[1:]]
    dx = backward(dy.copy(), EVERY_PAIR, *grads, True) if grads else backward(dy.copy(), EVERY_PAIR)
    for array, gradient in zip(arrays, [dx, *grads], strict=True):
        step = 1e-7 * rng.normal(size=array.shape)
        above = forward(*(array + step if other is array else other for other in arrays))[0]
        below = forward(*(array - step if other is array else other for other in arrays))[0]
        np.testing.assert_allclose((gradient * step).sum(), (dy * (above - below)).sum() / 2, rtol=1e-5, atol=1e-12)


@given(windows(), seeds)
def test_the_gradient_of_average_pool(window, seed):
    rng = np.random.default_rng(seed)
    assert_gradients(lambda x: reference.average_pool(window, x), [rng.normal(size=(3, prod(window.image)))], rng)


@given(windows(), smooth_activations, seeds)
def test_the_gradients_of_depthwise(window, activation, seed):
    def forward(x, weights, bias):
        return reference.depthwise(window, activation, weights, bias, x, EVERY_PAIR, SLOTS)

    rng, channels = np.random.default_rng(seed), window.image[2]
    shapes = (3, prod(window.image)), (2, prod(window.size), channels), (2, channels)
    assert_gradients(forward, [rng.normal(size=shape) for shape in shapes], rng)


@given(two(1, 4), st.integers(1, 3), st.integers(1, 4), smooth_activations, seeds)
def test_the_gradients_of_group_norm(size, groups, group_size, activation, seed):
    def forward(x, gain, bias):
        return reference.group_norm(image, groups, activation, gain, bias, x, SLOTS)

    rng, image = np.random.default_rng(seed), (*size, groups * group_size)
    shapes = (3, prod(image)), (2, image[2]), (2, image[2])
    assert_gradients(forward, [rng.normal(size=shape) for shape in shapes], rng)


@given(two(1, 4), seeds)
def test_the_gradients_of_layer_norm(sizes, seed):
    rng, (positions, channels) = np.random.default_rng(seed), sizes
    arrays = [rng.normal(size=shape) for shape in ((3, positions * channels), (2, channels), (2, channels))]
    assert_gradients(lambda x, gain, bias: reference.layer_norm(0.01, gain, bias, x, SLOTS), arrays, rng)


@given(st.builds(Heads, st.integers(1, 5), st.integers(1, 3), st.integers(1, 4)), seeds)
def test_the_gradient_of_attention(heads, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3, 3 * heads.positions * heads.channels))
    assert_gradients(lambda x: reference.attention(heads, x, True), [x], rng)


@given(two(1, 3), two(1, 3), seeds)
def test_the_gradients_of_upsample_and_gelu(sides, size, seed):
    rng = np.random.default_rng(seed)
    x = 2 * rng.normal(size=(3, prod(sides) * 2))
    assert_gradients(lambda x: reference.upsample((*sides, 2), size, x), [x], rng)
    assert_gradients(reference.gelu, [x], rng)


def test_a_quarter_turn_with_swapped_channels():
    data = np.random.default_rng(0).integers(0, 256, (1, 4, 4, 2), np.uint8)
    turn, swap = np.array([[[0.0, 1, 0], [-1, 0, 0]]]), np.array([[[0.0, 1, 0], [1, 0, 7]]])
    batch = reference.load_warped(data, np.array([0]), turn, swap, np.full(2, 100.0), np.full(2, 0.5))
    np.testing.assert_allclose(batch[0], ((np.rot90(data[0])[..., ::-1] - 100.0) / 2 + [0, 7]).ravel())


@pytest.mark.parametrize("steps", [3, 5])
def test_muon_keeps_the_singular_vectors_and_evens_out_the_values(steps):
    grads = np.random.default_rng(0).normal(size=(1, 20, 5)) * [1, 2, 4, 8, 16]
    left, _, right = np.linalg.svd(grads[0], full_matrices=False)
    weights = np.zeros_like(grads)
    reference.muon(weights, grads, np.zeros_like(grads), 0.5, 0.0, 0.95, steps)  # the rate undoes sqrt(20 / 5)
    values = left.T @ -weights[0] @ right.T
    np.testing.assert_allclose(values, np.diag(np.diag(values)), atol=1e-12)
    np.testing.assert_allclose(np.diag(values), 1, atol=0.35)
