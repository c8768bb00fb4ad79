"""Hypothesis strategies for trees, and small synthetic data sets."""

import struct
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import hdm
from hdm.inputs.samples import Samples
from hdm.inputs.scaling import Scaling
from hdm.models.tree_model import TreeModel
from hdm.training.array_task import Examples
from hdm.tree.plan import Plan

seeds = st.integers(0, 2**32 - 1)
thresholds = st.just(0.0) | st.just(0.5) | st.floats(0, 1)


def nested(depth):
    return st.lists(st.just([]) | nested(depth - 1), min_size=1, max_size=3) if depth else st.just([])


trees = st.lists(nested(3) | nested(2) | st.just([]), min_size=1, max_size=2).map(lambda roots: hdm.Tree.nested(*roots))

ON_ROWS = [[], [hdm.Dense(4), hdm.Tanh()], [hdm.Dense(3), hdm.Sigmoid(), hdm.Dropout(0.2)], [hdm.Dense(5), hdm.ReLU()]]
ON_IMAGES = [
    [],
    [hdm.Conv(2, 3, padding="same"), hdm.Tanh()],
    [hdm.TernaryConv(3, 3, padding=1), hdm.ReLU(), hdm.Conv(2, 1)],
    [hdm.MaxPool(3, 1, 1), hdm.Conv(3, (1, 3), padding=(0, 1))],
    [hdm.Conv(4, 1), hdm.Residual([hdm.DepthwiseConv(3, padding="same"), hdm.GroupNorm(2), hdm.Tanh()])],
    [hdm.AveragePool(3, 1, 1), hdm.Conv(2, 1)],
]
FINAL = [*ON_ROWS, *ON_IMAGES, [hdm.Conv(3, 2), hdm.MaxPool(), hdm.ReLU()], [hdm.Conv(3, 1), hdm.AveragePool()]]


class Setup(NamedTuple):
    machine: TreeModel
    examples: Examples
    rng: np.random.Generator


@st.composite
def setups(draw, classifies=None, table=None):
    """A machine of any shape, node type and leaf type, with a few weighted samples."""
    classifies = draw(st.booleans()) if classifies is None else classifies
    leaves = "table" if table else draw(st.sampled_from(["table", "gradient", "network"]))
    image, rng = draw(st.booleans()), np.random.default_rng(draw(seeds))
    inner, final = st.sampled_from(ON_IMAGES if image else ON_ROWS), st.sampled_from(FINAL if image else ON_ROWS)
    architecture = hdm.Architecture(
        draw(trees),
        stem=draw(inner),
        mapping=draw(inner | st.lists(inner, min_size=2, max_size=2)),
        router=draw(final),
        leaf=draw(final) if leaves == "network" else None,
        gates=draw(st.sampled_from(["dense", "dense", "picked"])),
    )
    shape, n = (4, 5, 2) if image else (4,), draw(st.integers(1, 4))
    if leaves == "network" and draw(st.booleans()):
        exits = hdm.Exits([0.1, 0.5], confidence="gap" if classifies else "learned")
        again = [hdm.Input(shape), *architecture.leaf]
        architecture = replace(architecture, tree=hdm.Tree.nested([[], [[], []]]), leaf=again, gates=exits)
    machine = TreeModel.draw(Plan(architecture, shape, 3, leaves == "gradient"), classifies, rng)
    if leaves == "table":
        machine.table = rng.dirichlet(np.ones(3), len(machine.table))
    targets = rng.integers(3, size=n) if classifies else rng.normal(size=(n, 3))
    samples = Samples(rng.normal(size=(n, *(1, 1, *shape)[-3:])), Scaling.identity(shape[-1]))
    return Setup(machine, Examples(samples, targets, rng.uniform(0.5, 2, n)), rng)


def bars(n, seed=0, side=16):
    """Noisy images of a bar in one of three directions."""
    rng = np.random.default_rng(seed)
    labels, images = np.arange(n) % 3, rng.integers(0, 60, (n, side, side)).astype(np.uint8)
    for image, label, place in zip(images, labels, rng.integers(3, side - 3, n), strict=True):
        line = np.arange(side)
        image[[place, line, line][label], [line, place, (line + place - side // 2) % side][label]] = 255
    return images, labels


def blobs(n, seed=0):
    """Rows of four columns on very different scales, a class that depends on them, and two numbers that do."""
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=(n, 4))
    labels = (hidden[:, 0] > 0) + (hidden[:, 1] > 0) * 2
    values = np.column_stack([1000 + 50 * np.abs(hidden[:, 0]), 1e-3 * (hidden[:, 1] + hidden[:, 2])])
    return hidden * [1e-6, 1e4, 1, 1] + [0, 0, 1.7e9, 0], labels, values


FACE = np.array([-0.4 - 0.4j, 0.4 - 0.4j, 0.05j, -0.3 + 0.45j, 0.3 + 0.45j])
FACE_MIRROR = [1, 0, 2, 4, 3]


def faces(n, seed=0, side=72):
    """Noisy photos of a bright oval with two eyes, a nose and a mouth; and those five points."""
    rng = np.random.default_rng(seed)
    centre = side / 2 * (1 + 1j) + rng.uniform(-4, 4, (n, 2)).view(complex)
    unit = rng.uniform(0.38, 0.48, (n, 1)) * side * np.exp(1j * rng.uniform(-0.25, 0.25, (n, 1)))
    points = centre + unit * (FACE + rng.normal(0, 0.05, (n, 10)).view(complex))
    grid = np.arange(side) + 1j * np.arange(side)[:, None]
    photos = 60 + 140 / (1 + np.abs((grid - centre[..., None]) / unit[..., None]) ** 12)
    photos -= 150 * np.exp(-(np.abs(grid - points[..., None, None]) ** 2) / 8).max(axis=1)
    return (photos + rng.normal(0, 5, photos.shape)).clip(0, 255).astype(np.uint8), points[..., None].view(float)


def idx_bytes(array):
    code = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}[array.dtype.name]
    header = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def write_idx_folder(folder):
    folder.mkdir(exist_ok=True)
    for split, n in ("train", 240), ("t10k", 60):
        images, labels = bars(n, seed=n)
        (folder / f"{split}-images-idx3-ubyte").write_bytes(idx_bytes(images))
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(idx_bytes(labels.astype(np.uint8)))
    return folder
