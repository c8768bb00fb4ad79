"""The operations that only a cascade needs.

A shape is (x, y) for each point, in box sides from the box's centre. A unit is the turn and scale of the shape, as the
complex number (x, y) that multiplies. A grid is (left, top, step): where a canvas's pixels lie on its source.
"""

from dataclasses import dataclass

from numpy.typing import NDArray

from hdm.program.operations import Buffer, Operation


@dataclass(frozen=True, eq=False)
class Frame(Operation):
    """The square (x, y, side) with the centre and area of the box x, which is (left, top, right, bottom).

    It is NaN if the box is empty, lies outside a photo of this `size`, or is over `largest` times as large.
    """

    size: Buffer  # (height, width, channels)
    largest: float


@dataclass(frozen=True, eq=False)
class Grid(Operation):
    """The grid of a canvas of `side` pixels around the square x, which spans `density` of them."""

    side: int
    density: float


@dataclass(frozen=True, eq=False)
class Resample(Operation):
    """The image x in grey, at a grid. Each pixel is a mean under a triangle, and the edge is repeated outwards."""

    size: Buffer | NDArray  # (height, width, channels)
    grid: Buffer | NDArray


@dataclass(frozen=True, eq=False)
class Stretch(Operation):
    """x as bytes that fill 0 to 255; or 0, if x is flat."""


@dataclass(frozen=True, eq=False)
class Pose(Operation):
    """The unit that takes the centred shape `model` to the shape x."""

    model: NDArray  # (1, 2 * points)


@dataclass(frozen=True, eq=False)
class Anchor(Operation):
    """Where the points of the shape x lie on a canvas of `side` pixels, followed by the canvas's centre."""

    side: int
    density: float  # the canvas's pixels in a box side


@dataclass(frozen=True, eq=False)
class Axes(Operation):
    """The steps on a canvas that are one box side to the right and one down, for a shape whose unit is x."""

    density: float


@dataclass(frozen=True, eq=False)
class Straighten(Operation):
    """`gain` times the difference of the shape x from `model`, once its centre and its unit are taken away."""

    unit: Buffer
    model: NDArray  # (1, 2 * points)
    gain: float


@dataclass(frozen=True, eq=False)
class CutPatches(Operation):
    """Standardised squares from the canvas x, each around one of the `anchors` and along the `axes`."""

    anchors: Buffer
    axes: Buffer
    chosen: NDArray  # (slots, patches)
    width: float  # of a patch, in box sides


@dataclass(frozen=True, eq=False)
class Move(Operation):
    """The shape, plus x times the unit and the gain."""

    shape: Buffer
    unit: Buffer
    gain: float


@dataclass(frozen=True, eq=False)
class Place(Operation):
    """The shape x in the photo's pixels, followed by the confidence 1 / (1 + (gain * exp(log_error)) ** 2)."""

    frame: Buffer
    log_error: Buffer
    gain: float
