"""Every operation of every fast back end, against the float64 reference.

The CUDA simulator is slow and its blocks are tiny, so under it the sizes are small.
"""

from contextlib import nullcontext
from dataclasses import replace
from math import prod

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from hdm_kernels import get_ops
from hdm_kernels.cpu import CpuOps, conv, conv_fives
from hdm_kernels.cpu.conv_winograd import Winograd
from hdm_kernels.cpu.jumps import Jumps
from hdm_kernels.cpu.processor import vector_unit
from hdm_kernels.geometry import Block, Heads, Window
from tests.cuda.devices import SIMULATED, cuda_ops, needs_simulator

reference = get_ops("numpy")
seeds = st.integers(0, 2**32 - 1)
activations = st.sampled_from(["identity", "relu", "sigmoid", "tanh"])
pair_counts = st.sampled_from([0, 1, 2, 5, 7] if SIMULATED else [0, 1, 2, 7, 19, 41])
depths = st.sampled_from([1, 2, 3] if SIMULATED else [1, 2, 3, 6, 8, 17])
widths = st.sampled_from([1, 2, 3, 5, 9] if SIMULATED else [1, 2, 3, 4, 6, 8, 9, 16, 21, 35, 70])
large_example = (lambda *_: lambda test: test) if SIMULATED else example
UNITS = {"neon": (4, 32), "avx2": (8, 16), "avx512": (16, 32)}


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(None, id="host"),
        *(pytest.param(UNITS[name], id=name, marks=pytest.mark.slow) for name in UNITS if UNITS[name] != vector_unit()),
        pytest.param("cuda", marks=pytest.mark.cuda),
    ],
)
def ops(request):
    with cuda_ops() if request.param == "cuda" else nullcontext(CpuOps(threads=2, unit=request.param)) as backend:
        yield backend


def two(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@st.composite
def windows(draw, pooling=False):
    size, stride, extra = draw(two(1, 3 if SIMULATED else 5)), draw(two(1, 3)), draw(two(0, 4 if SIMULATED else 9))
    padding = tuple(draw(st.integers(0, side // 2 if pooling else 2 if SIMULATED else 3)) for side in size)
    height, width = (max(1, side - 2 * pad) + more for side, pad, more in zip(size, padding, extra, strict=True))
    return Window((height, width, draw(depths)), size, stride, padding)


@st.composite
def blocks(draw, pooled=True):
    window = draw(windows() | st.integers(1, 40 if SIMULATED else 150).map(lambda features: Window((1, 1, features))))
    pool = tuple(draw(st.integers(1, min(3, side) if pooled else 1)) for side in window.grid)
    return Block(window, draw(widths), pool, draw(activations))


def eighths(rng, *shape):
    """Values whose sums of products are exact in float32, so that both back ends see the same winners and ties."""
    return rng.integers(-4, 5, shape) / 8


def pairs(rng, n):
    """Rows of 5 inputs, slots of 4 nodes of which one is empty, and the pairs that get a gradient."""
    return rng.integers(0, 5, n), np.sort(rng.choice([0, 1, 3], n)), np.flatnonzero(rng.random(n) < 0.7)


def assert_same(ops, compute):
    """Run twice in a task, the second time on memory that was filled with NaN; a GPU's always is."""

    def on(backend):
        return [backend.to_host(array) for array in compute(backend)]

    for _ in range(2 * ops.on_host):
        ops.map(lambda _: ops.asarray(np.full(1 << 20, np.nan)), [0])
    runs, exact = (on(ops), *ops.map(on, [ops] * ops.on_host)), on(reference)
    for results in runs:
        for actual, expected in zip(results, exact, strict=True):
            assert actual.shape == expected.shape
            np.testing.assert_allclose(
                actual, expected, rtol=0, atol=2e-5 * max(1, np.abs(expected).max(initial=0)), equal_nan=False
            )


@given(blocks(), pair_counts, seeds)
@large_example(Block(Window((28, 28, 1), (5, 5)), 6, (2, 2), "relu"), 19, 0)
@large_example(Block(Window((12, 12, 6), (5, 5)), 8, (2, 2), "relu"), 41, 0)
@large_example(Block(Window((14, 14, 8), (3, 3), padding=(1, 1)), 8, (1, 1), "relu"), 7, 0)
@large_example(Block(Window((17, 17, 1), (2, 2)), 3, (16, 16)), 7, 0)
@large_example(Block(Window((9, 9, 13), (3, 3)), 21, (2, 2), "relu"), 19, 0)
@large_example(Block(Window((14, 14, 16), (3, 3), padding=(1, 1)), 16, (2, 2)), 7, 0)
@large_example(Block(Window((8, 8, 32), (3, 3)), 5, (2, 2), "relu"), 41, 0)
@large_example(Block(Window((12, 12, 1), (3, 3), padding=(1, 1)), 19, (2, 2), "relu"), 41, 0)
@large_example(Block(Window((1, 1, 128)), 1), 900, 0)
@large_example(Block(Window((1, 1, 37)), 26), 1500, 0)
@example(Block(Window((1, 1, 256)), 16), 0, 0)
@large_example(Block(Window((1, 1, 256)), 160), 0, 0)
@example(Block(Window((1, 1, 5)), 3, activation="tanh"), 90, 0)
@example(Block(Window((7, 8, 2), (3, 2), (2, 1), (1, 2)), 9, (2, 3), "sigmoid"), 3, 0)
@example(Block(Window((3, 3, 1), (2, 2)), 2, (2, 2), "relu"), 30, 0)
@example(Block(Window((2, 3, 2), (2, 3), (2, 2)), 3, activation="relu"), 7, 0)
@example(Block(Window((2, 19, 1), (1, 18)), 2), 2, 0)
@large_example(Block(Window((40, 36, 2), (35, 31)), 5, (2, 2), "relu"), 2, 0)
@large_example(Block(Window((75, 61, 3), (5, 5), (2, 2), (2, 2)), 12, (2, 2), "relu"), 7, 0)
@large_example(Block(Window((12, 12, 32), (5, 5)), 48, (2, 2), "relu"), 19, 0)
@large_example(Block(Window((1, 1, 261)), 131, activation="relu"), 1, 0)
@large_example(Block(Window((1, 1, 301)), 115, activation="tanh"), 900, 0)
@large_example(Block(Window((1, 1, 1100)), 270, activation="relu"), 41, 0)
@large_example(Block(Window((11, 9, 1), (3, 3)), 37, (2, 2), "relu"), 30, 0)
@large_example(Block(Window((71, 90, 1), (3, 3)), 11, (2, 2), "relu"), 7, 0)  # several slabs of strips, like the next
@large_example(Block(Window((50, 70, 2), (2, 3), (3, 1)), 9, (1, 1), "relu"), 7, 0)
@large_example(Block(Window((3, 7, 384)), 384), 19, 0)  # backward as products, like the next two
@large_example(Block(Window((4, 4, 1001)), 133, activation="relu"), 7, 0)
@large_example(Block(Window((4, 4, 384)), 384), 0, 0)
@large_example(Block(Window((1, 1, 4)), 300), 7, 0)  # groups of 48 channels would spill past the slack
def test_conv(ops, block, n, seed):
    def compute(backend):
        rng = np.random.default_rng(seed)
        rows, slots, live = pairs(rng, n)
        shapes = (4, block.channels, block.window.taps), (4, block.channels)
        packed = backend.pack_conv(block, *(backend.asarray(eighths(rng, *shape)) for shape in shapes))
        x = backend.asarray(eighths(rng, 5, prod(block.window.image)))
        y, backward = backend.conv(packed, x, rows, slots, True)
        grads = [backend.asarray(rng.normal(size=shape)) for shape in shapes]
        dy = rng.normal(size=(len(live), y.shape[1]))
        dx = backward(backend.asarray(dy), live, *grads, True)
        assert backward(backend.asarray(dy), live, *grads, False) is None
        return y, backend.conv(packed, x, rows, slots, False)[0], dx, *grads

    assert_same(ops, compute)


def check_winograd(ops, block, n, seed, backward):
    """Force Winograd's method on the forward pass, however small the block, and on the backward pass if asked."""
    if ops.name != "cpu":
        pytest.skip("only the CPU has this kernel")
    with pytest.MonkeyPatch.context() as patch:
        plan = conv._plan(block, ops.lanes, ops.registers)
        forced = plan._replace(forward=Winograd(block, ops.lanes, ops.registers))
        patch.setattr(conv, "_plan", lambda *_: forced)
        patch.setattr(Winograd, "pays_backward", lambda *_: backward)
        test_conv.hypothesis.inner_test(ops, block, n, seed)


@st.composite
def winograd_blocks(draw, channel_counts):
    (height, width), padding = draw(two(4, 13)), draw(two(0, 3))
    depth, channels = draw(st.sampled_from(channel_counts))
    window = Window((height, width, depth), (3, 3), padding=padding)
    return Block(window, channels, draw(st.sampled_from([(1, 1), (2, 2)])), draw(activations))


@given(winograd_blocks([(16, 16), (16, 48), (48, 16)]), pair_counts, seeds, st.booleans())
@example(Block(Window((1, 2, 16), (3, 3), padding=(1, 1)), 16), 7, 0, True)
@example(Block(Window((4, 203, 16), (3, 3)), 16, (2, 2), "relu"), 2, 0, True)
def test_conv_by_winograd(ops, block, n, seed, backward):
    check_winograd(ops, block, n, seed, backward)


@pytest.mark.slow
@given(winograd_blocks([(8, 24), (4, 12)]), pair_counts, seeds)
def test_conv_by_winograd_on_narrow_vectors(block, n, seed):
    check_winograd(CpuOps(), block, n, seed, True)


@st.composite
def blocks_of_fives(draw):
    height, stretches, channels = draw(st.integers(6, 11)), draw(st.integers(2, 5)), draw(st.integers(4, 9))
    padding, spare = draw(two(0, 2)), draw(st.integers(0, 1))
    image = height, 4 * stretches + 4 + spare - 2 * padding[1], draw(st.sampled_from([1, 6]))
    return Block(Window(image, (5, 5), padding=padding), channels, (2, 2), draw(activations))


@given(blocks_of_fives(), pair_counts, seeds, st.booleans())
def test_conv_across_fives(ops, block, n, seed, alike):
    """With `alike`, neighbouring nodes read the same rows, as the first layers of a tree's level do."""
    if ops.name != "cpu":
        pytest.skip("only the CPU has this kernel")

    def of_a_level(rng, n):
        rows = rng.integers(0, 5, n)
        return np.r_[rows, rows, rows, rows[::-1]], np.repeat(range(4), n), np.flatnonzero(rng.random(4 * n) < 0.7)

    assert conv_fives.suits(block)
    with pytest.MonkeyPatch.context() as patch:
        plan = conv._plan(block, ops.lanes, ops.registers)
        forced = plan._replace(forward=conv_fives.AcrossFives(block, ops.lanes, ops.registers))
        patch.setattr(conv, "_plan", lambda *_: forced)
        patch.setitem(globals(), "pairs", of_a_level if alike else pairs)
        test_conv.hypothesis.inner_test(ops, block, n, seed)


@given(st.integers(1, 70), st.sampled_from([12, 64, 128]), activations, pair_counts, st.floats(0, 1), seeds)
def test_dense_on_jumps(ops, taps, channels, activation, n, share, seed):
    if ops.name != "cpu":
        pytest.skip("only the CPU has this kernel")

    def compute(backend):
        rng = np.random.default_rng(seed)
        rows, slots, live = pairs(rng, n)
        shapes = (4, channels, taps), (4, channels)
        block = Block(Window((1, 1, taps)), channels, activation=activation)
        packed = backend.pack_conv(block, *(backend.asarray(eighths(rng, *shape)) for shape in shapes))
        x = backend.asarray(np.cumsum(eighths(rng, 5, taps) * (rng.random((5, taps)) < share), axis=1) / 4)
        if backend is ops:
            x, values = Jumps.empty(5, taps), x
            x.set(values)
            assert x.counts.tolist() == np.count_nonzero(np.diff(values, prepend=0), axis=1).tolist()
        y, backward = backend.conv(packed, x, rows, slots, True)
        grads = [backend.asarray(rng.normal(size=shape)) for shape in shapes]
        backward(backend.asarray(rng.normal(size=(len(live), channels))), live, *grads, False)
        return y, *grads

    assert_same(ops, compute)


@pytest.mark.parametrize(("slots", "pays"), [([], False), ([5], False), (range(64), False), ([5] * 64, True)])
def test_winograd_goes_backward_where_a_node_has_many_pairs(slots, pays):
    block = Block(Window((4, 4, 64), (3, 3), padding=(1, 1)), 64)
    assert Winograd(block, lanes=8, registers=16).pays_backward(np.array(slots)) == pays


@pytest.mark.cuda
@needs_simulator
@pytest.mark.parametrize("block", [Block(Window((9, 8, 2), (3, 2)), 5, (2, 2), "relu"), Block(Window((1, 1, 17)), 5)])
def test_conv_in_simulated_blocks_of_a_gpus_size(block):
    with cuda_ops() as ops:
        from hdm_kernels.cuda.device import Sizes
        from hdm_kernels.cuda.simulator import Simulator

        test_conv.hypothesis.inner_test(type(ops)(Simulator(Sizes())), block, 2, 3)


@given(blocks(pooled=False), pair_counts, st.floats(0, 1), seeds)
def test_ternary(ops, block, n, density, seed):
    def compute(backend):
        rng = np.random.default_rng(seed)
        rows, slots, live = pairs(rng, n)
        shape = 4, block.channels, max(1, int(density * block.window.taps))
        terms = rng.integers(-block.window.taps, block.window.taps + 1, shape)
        x = backend.asarray(eighths(rng, 5, prod(block.window.image)))
        y, backward = backend.ternary(backend.pack_ternary(block, terms), x, rows, slots)
        return y, backward(backend.asarray(rng.normal(size=(len(live), y.shape[1]))), live)

    assert_same(ops, compute)


@given(
    blocks(pooled=False),
    st.sampled_from([1, 5] if SIMULATED else [1, 6, 8, 19]),
    two(1, 3),
    activations,
    pair_counts,
    seeds,
)
@large_example(Block(Window((28, 28, 1), (5, 5)), 16), 6, (2, 2), "relu", 41, 0)
def test_local_binary(ops, first, channels, pool, activation, n, seed):
    first = replace(first, activation="relu")
    second = Block(Window(first.output), channels, tuple(map(min, pool, first.window.grid)), activation)

    def compute(backend):
        rng = np.random.default_rng(seed)
        rows, slots, live = pairs(rng, n)
        fixed = backend.pack_ternary(
            first, rng.integers(-first.window.taps, first.window.taps + 1, (4, first.channels, 5))
        )
        shapes = (4, channels, first.channels), (4, channels)
        learned = backend.pack_conv(second, *(backend.asarray(eighths(rng, *shape)) for shape in shapes))
        x = backend.asarray(eighths(rng, 5, prod(first.window.image)))
        y, backward = backend.local_binary(fixed, learned, x, rows, slots, True)
        grads, dy = [backend.zeros(*shape) for shape in shapes], rng.normal(size=(len(live), y.shape[1]))
        assert backward(backend.asarray(dy), live, *grads, False) is None
        return y, backward(backend.asarray(dy), live, *grads, True), *grads

    assert_same(ops, compute)


def check_unary(ops, operation, size, n, seed):
    def compute(backend):
        rng = np.random.default_rng(seed)
        live = pairs(rng, n)[2]
        y, backward = operation(backend, backend.asarray(8 * eighths(rng, n, size)))
        return y, backward(backend.asarray(rng.normal(size=(len(live), y.shape[1]))), live)

    assert_same(ops, compute)


@given(windows(pooling=True), pair_counts, seeds)
def test_max_pool(ops, window, n, seed):
    check_unary(ops, lambda backend, x: backend.max_pool(window, x), prod(window.image), n, seed)


@given(windows(), pair_counts, seeds)
@example(Window((4, 3, 9), (4, 3)), 7, 0)
@large_example(Window((33, 31, 70), (33, 31)), 2, 0)
@large_example(Window((16, 16, 1), (16, 16)), 7, 0)
@large_example(Window((8, 8, 16), (2, 2), (2, 2)), 7, 0)
def test_average_pool(ops, window, n, seed):
    check_unary(ops, lambda backend, x: backend.average_pool(window, x), prod(window.image), n, seed)


def check_trained(ops, operation, shapes, n, seed):
    """`operation` takes (backend, rng, weights, bias, rows, slots), for weights and a bias of these shapes."""

    def compute(backend):
        rng = np.random.default_rng(seed)
        rows, slots, live = pairs(rng, n)
        weights, bias = (backend.asarray(eighths(rng, *shape)) for shape in shapes)
        y, backward = operation(backend, rng, weights, bias, rows, slots)
        grads = [backend.asarray(rng.normal(size=shape)) for shape in shapes]
        dy = rng.normal(size=(len(live), y.shape[1]))
        assert backward(backend.asarray(dy), live, *grads, False) is None
        return y, backward(backend.asarray(dy), live, *grads, True), *grads

    assert_same(ops, compute)


@given(windows(), activations, pair_counts, seeds)
@large_example(Window((16, 16, 32), (3, 3), padding=(1, 1)), "relu", 7, 0)
@large_example(Window((15, 18, 70), (7, 7), (2, 2), (3, 3)), "identity", 7, 0)
@large_example(Window((28, 28, 1), (5, 5)), "relu", 19, 0)
@large_example(Window((23, 150, 48), (3, 3), (2, 1), (1, 1)), "relu", 2, 0)  # these two take several bands of rows
@large_example(Window((131, 190, 3), (5, 4), (2, 3), (2, 1)), "tanh", 2, 0)
def test_depthwise(ops, window, activation, n, seed):
    def operation(backend, rng, weights, bias, rows, slots):
        x = backend.asarray(eighths(rng, 5, prod(window.image)))
        return backend.depthwise(window, activation, weights, bias, x, rows, slots)

    channels = window.image[2]
    check_trained(ops, operation, [(4, prod(window.size), channels), (4, channels)], n, seed)


@given(two(1, 4 if SIMULATED else 9), st.integers(1, 4), depths, activations, pair_counts, seeds)
@large_example((32, 32), 8, 4, "tanh", 2, 0)
@large_example((1, 1), 1, 150, "relu", 19, 0)
def test_group_norm(ops, size, groups, group_size, activation, n, seed):
    image = *size, groups * group_size

    def operation(backend, rng, gain, bias, rows, slots):
        # Values in a group stay apart. The gradient of two that nearly meet is a small difference of large numbers.
        ranks = rng.permuted(np.tile(np.arange(prod(image)), (n, 1)), axis=1)
        return backend.group_norm(image, groups, activation, gain, bias, backend.asarray(ranks / 4 - 1), slots)

    check_trained(ops, operation, [(4, image[2])] * 2, n, seed)


def test_group_norm_keeps_a_small_spread_around_a_large_mean(ops):
    def compute(backend):
        x = backend.asarray(1000 + eighths(np.random.default_rng(0), 1, 64))
        gain, bias = backend.asarray(np.ones((1, 4))), backend.zeros(1, 4)
        return [backend.group_norm((4, 4, 4), 2, "identity", gain, bias, x, np.zeros(1, np.int64))[0]]

    assert_same(ops, compute)


@given(st.integers(1, 5), widths, st.sampled_from([1e-6, 0.1]), pair_counts, seeds)
@large_example(65, 384, 1e-6, 2, 0)
def test_layer_norm(ops, positions, channels, epsilon, n, seed):
    def operation(backend, rng, gain, bias, rows, slots):
        ranks = rng.permuted(np.tile(np.arange(positions * channels), (n, 1)), axis=1)  # apart, as for group_norm
        return backend.layer_norm(epsilon, gain, bias, backend.asarray(ranks / 4 + 1000), slots)

    check_trained(ops, operation, [(4, channels)] * 2, n, seed)


@given(
    st.builds(Heads, st.integers(1, 9 if SIMULATED else 40), st.integers(1, 2), depths if SIMULATED else widths),
    st.sampled_from([0, 1, 3]),
    seeds,
)
@large_example(Heads(257, 6, 64), 2, 0)
def test_attention(ops, heads, n, seed):
    check_unary(
        ops, lambda backend, x: backend.attention(heads, x, True), 3 * heads.positions * heads.channels, n, seed
    )


def test_attention_takes_scores_whose_exponentials_would_overflow(ops):
    x = np.array([[30.0, 30, 1, -30, -30, 2]])  # each position attends to itself alone
    y, _ = ops.attention(Heads(2, 1, 1), ops.asarray(x), False)
    np.testing.assert_allclose(ops.to_host(y), [[1, 2]], rtol=1e-6)


@given(two(1, 4), widths, two(1, 3), pair_counts, seeds)
def test_upsample(ops, sides, channels, size, n, seed):
    image = *sides, channels
    check_unary(ops, lambda backend, x: backend.upsample(image, size, x), prod(image), n, seed)


@given(st.integers(1, 5), widths, widths, pair_counts, seeds)
def test_concatenate(ops, pixels, channels, more, n, seed):
    def compute(backend):
        rng = np.random.default_rng(seed)
        x, other = (backend.asarray(rng.normal(size=(n, pixels * size))) for size in (channels, more))
        y, backward = backend.concatenate(pixels, x, other)
        return y, *backward(backend.asarray(rng.normal(size=(n // 2, y.shape[1]))))

    assert_same(ops, compute)


@given(st.integers(1, 70), pair_counts, seeds)
def test_gelu(ops, size, n, seed):
    check_unary(ops, lambda backend, x: backend.gelu(x), size, n, seed)


def test_gelu_is_accurate_at_every_size(ops):
    x = np.float32([[*np.linspace(-9, 9, 301), -1e15, 1e15, 1e-20]])
    y, backward = ops.gelu(ops.asarray(x))
    expected, expected_backward = reference.gelu(x.astype(float))
    np.testing.assert_allclose(ops.to_host(y), expected, rtol=1e-6, atol=5e-7)
    ones, first = np.ones(x.shape), np.arange(1)
    np.testing.assert_allclose(
        ops.to_host(backward(ops.asarray(ones), first)), expected_backward(ones, first), atol=1e-6
    )


@pytest.mark.filterwarnings("ignore:invalid value encountered")  # in the simulator
def test_a_nan_passes_through_the_operations_of_a_transformer(ops):
    x = ops.asarray(np.array([[1, np.nan, 3, 4, 5, 6]]))  # the first key
    gain, slots = ops.asarray(np.ones((1, 6))), np.zeros(1, np.int64)
    assert np.isnan(ops.to_host(ops.attention(Heads(2, 1, 1), x, False)[0])).all()
    assert np.isnan(ops.to_host(ops.layer_norm(1e-5, gain, gain, x, slots)[0])).all()
    assert np.isnan(ops.to_host(ops.gelu(x)[0])[0, 1])


@given(activations, st.integers(1, 70), pair_counts, seeds)
def test_activate(ops, activation, size, n, seed):
    check_unary(ops, lambda backend, x: backend.activate(activation, x), size, n, seed)


@pytest.mark.filterwarnings("ignore:overflow encountered in scalar")  # the simulator's hash wraps in NumPy
@given(st.floats(0, 0.9), st.integers(1, 70), pair_counts, seeds)
def test_dropout(ops, rate, size, n, seed):
    keys = np.random.default_rng(seed).integers(0, 2**64, n, np.uint64)
    check_unary(ops, lambda backend, x: backend.dropout(rate, x, keys), size, n, seed)


@given(two(1, 40), pair_counts, seeds)
def test_append(ops, sizes, n, seed):
    columns = np.random.default_rng(seed).normal(size=(n, sizes[1]))
    check_unary(ops, lambda backend, x: backend.append(x, columns), sizes[0], n, seed)


@given(st.integers(1, 40), pair_counts, seeds)
def test_take_and_add_rows(ops, size, n, seed):
    def compute(backend):
        rng = np.random.default_rng(seed)
        rows, x = pairs(rng, n)[0], backend.asarray(rng.normal(size=(5, size)))
        taken = backend.take(x, rows)
        backend.add_rows(x, rows, taken)
        return taken, x, backend.add(x, rows, taken)

    assert_same(ops, compute)


@given(two(1, 9), st.integers(1, 4), st.sampled_from(["uint8", "float32", "float64"]), pair_counts, seeds)
def test_load_batch(ops, size, channels, dtype, n, seed):
    def compute(backend):
        rng = np.random.default_rng(seed)
        data = rng.uniform(0, 255, (5, *size, channels)).astype(dtype)
        moves = rng.integers([-3, -3, 0], [4, 4, 2], (n, 3))
        return [backend.load_batch(data, pairs(rng, n)[0], moves, rng.normal(size=channels), rng.random(channels))]

    assert_same(ops, compute)


@given(two(1, 9), st.sampled_from([3, 5]), st.sampled_from(["uint8", "float32", "float64"]), pair_counts, seeds)
@large_example((32, 32), 3, "uint8", 7, 0)
@example((3, 2), 1, "uint8", 2, 0)
def test_load_warped(ops, size, channels, dtype, n, seed):
    def compute(backend):
        rng = np.random.default_rng(seed)
        data = rng.uniform(0, 255, (5, *size, channels)).astype(dtype)
        warps = np.eye(2, 3) + eighths(rng, n, 2, 3) * [1, 1, 5]
        colours = rng.normal(size=(n, channels, channels + 1))
        offset, scale = rng.normal(size=channels), rng.random(channels)
        return [backend.load_warped(data, pairs(rng, n)[0], warps, colours, offset, scale)]

    assert_same(ops, compute)


@pytest.mark.parametrize(("dtype", "offset"), [("float64", 1.7e12), ("float32", 2**23), ("uint8", 250)])
def test_load_batch_keeps_small_changes_of_large_values(ops, dtype, offset):
    data, moves = (offset + np.arange(5.0)).astype(dtype).reshape(5, 1, 1, 1), np.zeros((5, 3), np.int64)
    batch = ops.load_batch(data, np.arange(5), moves, np.array([offset + 2.001]), np.array([1000.0]))
    np.testing.assert_allclose(ops.to_host(batch), (data[:, 0, 0] - np.float64(offset + 2.001)) * 1000, rtol=1e-6)


@given(
    st.sampled_from(["adam", "sgd"]),
    st.sampled_from([0, 1, 13, 100, 301 if SIMULATED else 300_001]),
    st.integers(1, 3),
    st.floats(0, 1),
    seeds,
)
def test_optimizers(ops, name, size, shards, decay, seed):
    def compute(backend):
        rng = np.random.default_rng(seed)
        values, moments = backend.asarray(rng.normal(size=size)), backend.zeros(2, size)
        for step in (1, 2, 3):
            grads = backend.asarray(eighths(rng, shards, size))
            backend.fold(grads)
            getattr(backend, name)(values, grads[0], moments, 0.1, decay, step if name == "adam" else 0.9)
        return values, moments, grads

    assert_same(ops, compute)


@pytest.mark.parametrize("steps", [3, 5])
@given(st.integers(1, 3), two(1, 6 if SIMULATED else 40), st.floats(0, 1), st.sampled_from([0, 0.5, 0.95]), seeds)
@large_example(1, (70, 630), 0.1, 0.95, 0)
@large_example(2, (300, 27), 0.1, 0.95, 0)
def test_muon(ops, steps, slots, size, decay, momentum, seed):
    def compute(backend):
        rng = np.random.default_rng(seed)
        weights, velocity = backend.asarray(rng.normal(size=(slots, *size))), backend.zeros(slots, *size)
        for _ in range(2):
            grads = backend.asarray(rng.normal(size=(slots, *size)))
            backend.muon(weights, grads, velocity, 0.1, decay, momentum, steps)
        return weights, velocity, grads

    assert_same(ops, compute)


def test_muon_leaves_a_matrix_without_a_gradient_where_it_is(ops):
    weights, grads = ops.asarray(np.ones((2, 3, 4))), ops.asarray(np.stack([np.zeros((3, 4)), np.eye(3, 4)]))
    ops.muon(weights, grads, ops.zeros(2, 3, 4), 0.1, 0.0, 0.95, 5)
    assert (ops.to_host(weights) != 1).sum(axis=(1, 2)).tolist() == [0, 3]


@given(st.sampled_from([0, 1, 13, 100, 301 if SIMULATED else 300_001]), st.floats(0, 1), seeds)
def test_blend(ops, size, share, seed):
    def compute(backend):
        rng = np.random.default_rng(seed)
        average, values = (backend.asarray(rng.normal(size=size)) for _ in range(2))
        backend.blend(average, values, share)
        return average, values

    assert_same(ops, compute)


@given(st.integers(1, 70), pair_counts, st.booleans(), seeds)
def test_residual(ops, size, n, logistic, seed):
    def compute(backend):
        rng = np.random.default_rng(seed)
        targets = np.where(rng.random((n, size)) < 0.2, np.nan, rng.random((n, size)))
        y = rng.normal(size=(n, size)) * rng.choice([1, 200], (n, size))
        loss, dy = backend.residual(backend.asarray(y), backend.asarray(targets), logistic, 0.3)
        return backend.asarray(np.array([loss])), dy

    assert_same(ops, compute)


@given(two(1, 70), seeds)
def test_penalize_and_tie(ops, size, seed):
    def compute(backend):
        rng = np.random.default_rng(seed)
        weights, first, second = (backend.asarray(eighths(rng, *shape)) for shape in (size, size, size[::-1]))
        backend.penalize(weights, first, 0.3, 0.7)
        backend.tie(first, second)
        return first, second

    assert_same(ops, compute)


@pytest.mark.parametrize("activation", ["identity", "relu", "sigmoid", "tanh"])
def test_a_nan_weight_reaches_the_output(ops, activation):
    block = Block(Window((4, 4, 1), (3, 3)), 2, (2, 2), activation)
    packed = ops.pack_conv(block, ops.asarray(np.full((1, 2, 9), np.nan)), ops.zeros(1, 2))
    first = np.zeros(1, np.int64)
    assert np.isnan(ops.to_host(ops.conv(packed, ops.zeros(1, 16), first, first, False)[0])).all()


@given(
    two(1, 60) | st.just((20, 150)),
    st.integers(1, 4),
    st.sampled_from([np.uint8, np.float32]),
    st.floats(0.2, 5),
    st.integers(2, 9 if SIMULATED else 40),
    seeds,
)
def test_crop(ops, size, channels, dtype, step, side, seed):
    rng = np.random.default_rng(seed)
    photo, corner = rng.integers(0, 256, (*size, channels)).astype(dtype), complex(*rng.uniform(-10, 30, 2))
    actual, expected = np.full((2, side, side), 7, np.uint8)
    ops.crop(photo, corner, step, actual)
    reference.crop(photo, corner, step, expected)
    np.testing.assert_allclose(actual, expected.astype(int), atol=1)


def test_crop_keeps_positions_and_does_not_alias(ops):
    canvas, ramp = np.empty((16, 16), np.uint8), np.tile(np.arange(200, dtype=np.uint8), (200, 1))[..., None]
    ops.crop(np.abs(ramp - np.float32(100)), 60 + 50j, 5.0, canvas)
    assert (canvas.argmin(axis=1) == 8).all()
    ops.crop(ramp // 2 + 100 * (ramp % 2), 20 + 20j, 10.0, canvas)  # stripes of one pixel, on a slope
    np.testing.assert_allclose(canvas[0], np.linspace(0, 255, 16), atol=1)


@given(two(2, 30), pair_counts, st.integers(1, 4), st.integers(1, 15), seeds)
def test_patches(ops, size, n, count, side, seed):
    def compute(backend):
        rng = np.random.default_rng(seed)
        canvases, rows = rng.integers(0, 256, (5, *size), np.uint8), rng.integers(0, 5, n)
        centres, axes = (4 * eighths(rng, n, 2 * count) + 1).view(complex) * 8, 3 * eighths(rng, n, 4).view(complex)
        return [backend.patches(canvases, rows, centres, axes, side)]

    assert_same(ops, compute)


@pytest.mark.filterwarnings("ignore:invalid value encountered in scalar")  # in the simulator
@pytest.mark.parametrize("place", [np.nan, np.inf, -np.inf, 1e30])
def test_patches_stay_on_their_canvas(ops, place):
    canvases = np.random.default_rng(0).integers(0, 256, (3, 8, 8), np.uint8)
    canvases[1] = 9
    centres, axes = np.array([[complex(place, 3), complex(3, place)]]), np.array([[1, complex(0, place)]])
    assert not ops.to_host(ops.patches(canvases, np.array([1]), centres, axes, 5)).any()
