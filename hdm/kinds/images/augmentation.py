"""The random changes that training makes to each image. All are drawn from the sample's key."""

from math import ceil
from typing import cast

import numpy as np
from numpy.typing import NDArray

from hdm.inputs.samples import Samples
from hdm.inputs.scaling import Scaling
from hdm.options.declaration import refuse
from hdm.options.trees import TreeRecipe
from hdm.training.array_task import ArrayTask
from hdm.training.fit import Problem
from hdm.training.plain import Loading
from hdm_kernels.contract import Array, Index, Keys, Ops
from hdm_kernels.keys import derive


class ImageTask(ArrayTask):
    def load(self, samples: Index, keys: Keys | None) -> Array:
        if keys is None:
            return super().load(samples, keys)
        return load_augmented(self.ops, self.train.data, samples, keys, self.recipe, self._turns(samples))

    def _turns(self, samples: Index) -> Index | None:
        """Return 1 for the images whose turn it is to be mirrored, if they take turns."""
        if not (self.recipe.flip and self.recipe.flips_in_turn):
            return None
        epoch = self.steps // ceil(self.n_samples / self.recipe.batch_size)
        return ((derive(samples.astype(np.uint64), 0) + epoch) % 2).astype(np.int64)

    def loading(self, samples: Index, keys: Keys) -> Loading:
        scaling = cast(Scaling, self.train.data.features)
        values, places = self.train.data.locate(samples)

        def load(images: NDArray, *changes: NDArray) -> Array:
            return _load(self.ops, scaling, images, np.arange(len(images)), changes)

        changes = _draw_changes(self.ops, keys, self.recipe, scaling, self._turns(samples))
        return Loading((values.take(places, axis=0), *changes), load)


def check_recipe(recipe: TreeRecipe, problem: Problem) -> None:
    refuse(recipe.shift >= max(problem.shape[:2]), f"shift={recipe.shift} would move the images out of their frame")


def load_augmented(
    ops: Ops, data: Samples, samples: Index, keys: Keys, recipe: TreeRecipe, turns: Index | None = None
) -> Array:
    scaling = cast(Scaling, data.features)
    return _load(ops, scaling, *data.locate(samples), _draw_changes(ops, keys, recipe, scaling, turns))


def _load(ops: Ops, scaling: Scaling, images: NDArray, places: Index, changes: tuple[NDArray, ...]) -> Array:
    if len(changes) == 1:
        return ops.load_batch(images, places, changes[0], *scaling)
    return ops.load_warped(images, places, changes[0], changes[1], *scaling)


def _draw_changes(
    ops: Ops, keys: Keys, recipe: TreeRecipe, scaling: Scaling, turns: Index | None
) -> tuple[NDArray, ...]:
    """Return each image's moves, as `Ops.load_batch` takes them; or its warp and its colours."""
    choices = np.array([2 * recipe.shift + 1, 2 * recipe.shift + 1, 1 + recipe.flip], np.uint64)
    moves = (derive(keys[:, None], np.arange(3)) % choices).astype(np.int64) - (recipe.shift, recipe.shift, 0)
    if turns is not None:
        moves[:, 2] = turns
    if not (recipe.rotation or recipe.zoom or recipe.colour or recipe.exposure):  # whole pixels need no interpolation
        return (moves,)
    uniform = derive(keys[:, None], np.arange(3, 10)) / 2.0**63 - 1  # from -1 to 1
    colours = _colours(recipe.colour * uniform[:, 3:6], len(scaling.scale))
    if recipe.exposure:
        gains = (1 + recipe.exposure) ** uniform[:, 6, None]
        colours *= gains[..., None]
        colours[..., -1] += (gains - 1) * scaling.offset * scaling.scale  # so that black stays black
    return _warps(moves, uniform[:, :3], recipe).astype(ops.dtype), colours.astype(ops.dtype)


def _warps(moves: Index, uniform: NDArray, recipe: TreeRecipe) -> NDArray:
    """Return maps from the output's pixels to the image's, as `Ops.load_warped` takes them."""
    angle = np.radians(recipe.rotation) * uniform[:, 0]
    cosine, sine = np.cos(angle), np.sin(angle)
    stretch = (1 + recipe.zoom) ** uniform[:, 1:]  # down and across
    stretch[:, 1] *= 1 - 2 * moves[:, 2]
    warps = np.empty((len(moves), 2, 3))
    warps[:, :, :2] = np.array([[cosine, -sine], [sine, cosine]]).transpose(2, 0, 1) * stretch[:, :, None]
    warps[:, :, 2] = -moves[:, :2]
    return warps


def _colours(changes: NDArray, channels: int) -> NDArray:
    """Return maps of the scaled channels, given each image's change of brightness, contrast and saturation."""
    brightness, contrast, saturation = changes.T[:, :, None, None]
    grey = np.full((channels, channels), 1 / channels)
    colours = np.empty((len(changes), channels, channels + 1))
    colours[:, :, :-1] = (1 + contrast) * (grey + (1 + saturation) * (np.eye(channels) - grey))
    colours[:, :, -1:] = brightness
    return colours
