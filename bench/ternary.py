"""The ternary convolution beside the dense one, forward, on one thread: python -m bench.ternary"""

from collections.abc import Callable
from math import prod

import numpy as np

from bench import hardware
from bench.markdown import header, row
from bench.timing import interleaved
from hdm.engine.layers import Conv, Layer, ReLU, Shape, TernaryConv
from hdm.engine.layers.step import Work
from hdm.engine.network import Network
from hdm.engine.weights import Weights
from hdm_kernels import get_ops

DENSITIES = (0.1, 0.3, 0.5, 0.7)
CASES = [((28, 28, 1), 5), ((12, 12, 6), 5), ((32, 32, 16), 3)]  # the first two are those of preset "sparse"
CHANNELS, IMAGES = 16, 64


def microseconds(layers: list[Layer], shape: Shape) -> list[float]:
    """Return each layer's time for an image."""
    ops, rng, rows = get_ops("cpu"), np.random.default_rng(0), np.arange(IMAGES)
    x, work = ops.asarray(rng.standard_normal((IMAGES, prod(shape)))), Work(0 * rows, rows, rows, None)

    def call(layer: Layer) -> Callable[[], object]:
        network = Network("layer", [layer, ReLU()], shape)
        parameters = Weights([network], network.initialize(rng)).on(ops)
        return lambda: ops.map(lambda _: parameters.forward(network, x, work) and None, [0])

    return [seconds / IMAGES * 1e6 for seconds in interleaved([call(layer) for layer in layers], 101)]


def main() -> None:
    print(hardware.describe(1))
    header("Input, kernel", "Dense", *(f"Density {density}" for density in DENSITIES))
    for shape, size in CASES:
        dense, *ternary = microseconds(
            [Conv(CHANNELS, size), *(TernaryConv(CHANNELS, size, own) for own in DENSITIES)], shape
        )
        cells = (f"{own:.1f} us ({dense / own:.1f}x)" for own in ternary)
        row(f"{'x'.join(map(str, shape))}, {size}x{size}", f"{dense:.1f} us", *cells)


if __name__ == "__main__":
    main()
