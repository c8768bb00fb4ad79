"""How cost grows with samples and depth: python -m bench.growth MNIST"""

import warnings
from functools import partial

import numpy as np
from numpy.typing import NDArray

import hdm
from bench import data, hardware
from bench.command import command_line
from bench.markdown import header, row
from bench.timing import interleaved, seconds


def samples(images: NDArray, labels: NDArray, threads: int) -> None:
    model = hdm.DHMClassifier("basic", epochs=1, n_jobs=threads, random_state=0)
    model.fit(images[:1000], labels[:1000])
    header('An epoch of "basic"', "Time", "A sample")
    for copies in 1, 10:
        taken = seconds(model.fit, np.tile(images, (copies, 1, 1)), np.tile(labels, copies))
        row(f"{copies * len(images):,} samples", f"{taken:.1f} s", f"{taken / copies / len(images) * 1e6:.0f} us")


def depth(images: NDArray, labels: NDArray, threads: int) -> None:
    """The trees take one step of training, so their routers still spread the images over many nodes."""
    depths, new = (3, 6, 9, 12), partial(hdm.DHMClassifier, "separated", epochs=1, n_jobs=threads, random_state=0)
    models = [new(depth=own).fit(images[:4], labels[:4]) for own in depths]
    times = interleaved([partial(model.predict, images[:10_000]) for model in models], 5)
    header('One path of "separated"', "An image in a batch", "A level", "Leaves reached")
    for own, model, taken in zip(depths, models, times, strict=True):
        row(
            f"Depth {own}",
            f"{taken * 100:.1f} us",
            f"{taken * 100 / own:.1f} us",
            len(np.unique(model.apply(images[:10_000]))),
        )


if __name__ == "__main__":
    options = command_line(__doc__, "mnist").parse_args()
    print(hardware.describe(options.threads))
    digits = data.images(options.mnist, "train")
    with warnings.catch_warnings(action="ignore", category=hdm.CollapseWarning):
        samples(*digits, options.threads)
        depth(*digits, options.threads)
