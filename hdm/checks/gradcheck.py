"""`hdm.gradcheck`."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone

from hdm.checks import formulas, subjects, suite
from hdm.checks.differences import difference_error, relative_error
from hdm.checks.report import Comparison, GradientReport
from hdm.engine.layers import Layer
from hdm.engine.losses import Loss
from hdm.errors import check_real
from hdm.estimators.base import Estimator
from hdm.estimators.cascade import LandmarkCascade
from hdm.estimators.ioda import BaseIODA
from hdm.estimators.landmark_inputs import count_images
from hdm.estimators.landmark_ioda import LandmarkIODA
from hdm.estimators.landmarks import LandmarkEstimator, Unpaired
from hdm.estimators.trees import BaseDHM
from hdm.progress import activity
from hdm.training.array_task import Examples
from hdm.training.ioda import Phase
from hdm.training.run import Run
from hdm.training.starts import Material
from hdm.training.tree_loss import TreeLoss
from hdm_kernels import get_ops
from hdm_kernels.contract import Ops

_FLOAT32_TOLERANCE = 1e-4
_SAMPLES = 3
_POINTS = 6
_DIFFERENCES, _CPU = "finite differences", "cpu back end"


def gradcheck(
    subject: Any = None,
    X: Any = None,
    y: Any = None,
    *,
    tolerance: float = 1e-6,
    random_state: int = 0,
    verbose: int = 0,
) -> GradientReport:
    """Compare analytic gradients with central differences in float64, block by block.

    For layers and estimators, the float32 back end is also held against the float64 reference, to 1e-4.

    Parameters
    ----------
    subject, X, y
        What to check, and where:

        - a function that returns (value, gradient), and the array `X` to call it on;
        - a `Layer` or a list of them, and the shape of one input, as a tuple, or an array of inputs;
        - a `Loss`, with predictions `X` and targets `y`;
        - an estimator and its training data, of which three samples are used: it is checked without bounding, at
          its weights if it is fitted and otherwise at new ones, and is left as it is;
        - a `LandmarkCascade`, with images `X` and shapes `y`: its last stage is checked, at new weights;
        - any IODA estimator and its data: the objective of every phase is checked, at new weights;
        - nothing, for examples of every built-in layer, loss and architecture, and eqs. 7 and 11.
    tolerance : float
        The limit on a block's error, relative to the length of its gradient.
    random_state : int
    verbose : int
        Show progress on standard error.

    Returns
    -------
    GradientReport
        True if all is well, so `assert hdm.gradcheck(...)` is a test. It has `passed`, `max_error` and `comparisons`,
        and prints as a table.
    """
    rng, tolerance = np.random.default_rng(random_state), check_real("tolerance", tolerance, 0, ends="()")
    name = "layers" if isinstance(subject, list | tuple) else getattr(subject, "__name__", type(subject).__name__)
    cases = suite.cases(rng) if subject is None else [suite.Case(name, subject, X, y)]
    comparisons: list[Comparison] = []
    with activity("Checking gradients", bool(verbose)) as progress:
        for done, case in enumerate(cases):
            progress.report(done, len(cases))
            comparisons += _compare(case, tolerance, rng)
        if subject is None:
            comparisons += formulas.compare_formulas(tolerance, rng)
    if not comparisons:
        raise ValueError(f"this {name} has no parameters that are trained by gradient, so there is nothing to check")
    return GradientReport(tuple(comparisons))


def _compare(case: suite.Case, tolerance: float, rng: np.random.Generator) -> list[Comparison]:
    """A block that disagrees is compared again close by: a wrong gradient stays wrong there, and a kink is gone."""
    found, rows = _subject(case, rng), dict[tuple[str, str], Comparison]()
    for point in range(_POINTS if callable(found) else 1):
        arrays, value, gradients = found(get_ops("numpy"), point) if callable(found) else found
        cpu = found(get_ops("cpu"), point).gradients if callable(found) else {}
        for key in list(rows) or [*product([_DIFFERENCES], arrays), *product([_CPU], cpu)]:
            if key in rows and rows[key].passed:
                continue
            against, block = key
            if against == _DIFFERENCES:
                error, limit = difference_error(value, arrays[block], gradients[block], tolerance, rng), tolerance
            else:
                error, limit = relative_error(cpu[block], gradients[block]), _FLOAT32_TOLERANCE
            if not point or error < limit:
                rows[key] = Comparison(case.name, block, against, error, limit)
        if all(row.passed for row in rows.values()):
            break
    return list(rows.values())


def _subject(case: suite.Case, rng: np.random.Generator) -> subjects.Subject | subjects.OnBackEnd:
    _, subject, X, y = case
    if isinstance(subject, type):
        raise TypeError(f"gradcheck takes an instance, and got the class {subject.__name__}")
    if X is None or (y is None and isinstance(subject, Loss | Estimator)):
        raise TypeError("gradcheck needs X to check at, and for a loss or an estimator also y")
    if isinstance(subject, BaseDHM):
        return subjects.of_machine(*_tree_loss(subject, X, y, rng), rng)
    if isinstance(subject, LandmarkCascade):
        return subjects.of_machine(*_stage_loss(subject, X, y, rng), rng)
    if isinstance(subject, BaseIODA | LandmarkIODA):
        return subjects.of_phases(_phases(subject, X, y, int(rng.integers(2**31))), _SAMPLES, rng)
    if isinstance(subject, Loss):
        return subjects.of_loss(subject, np.asarray(X), np.asarray(y), rng)
    layers = [subject] if isinstance(subject, Layer) else subject
    if isinstance(layers, list | tuple) and layers and all(isinstance(layer, Layer) for layer in layers):
        samples = rng.standard_normal((_SAMPLES, *X)) if isinstance(X, tuple) else np.asarray(X, np.float64)
        if samples.ndim not in (2, 3, 4):
            raise ValueError(f"an input is (features,) or (height, width, channels); got {samples.shape[1:]}")
        return subjects.of_layers(layers, samples[..., None] if samples.ndim == 3 else samples, rng)
    if callable(subject):
        return subjects.of_function(subject, X)
    raise TypeError(f"gradcheck takes a function, layers, a loss or an estimator; got {subject!r}")


def _tree_loss(model: BaseDHM, X: Any, y: Any, rng: np.random.Generator) -> tuple[TreeLoss, Examples]:
    if model.__sklearn_is_fitted__():
        machine, objective, data = model._fitted(), model.recipe_["objective"], model._query(X)[1]
        examples = Examples(data, model._encode(y), np.ones(len(data)))
    else:
        machine, recipe, examples, _ = clone(model)._prepare(X, y, None, rng, Run(0))
        objective = recipe.objective
        if machine.table is not None:  # leaves that differ widely give gradients well clear of rounding
            machine.table = rng.dirichlet(np.ones(machine.table.shape[1] + 1), len(machine.table))[:, 1:]
    return TreeLoss(machine, model._loss(), objective), examples.select(rng.permutation(len(examples.data))[:_SAMPLES])


def _stage_loss(
    model: LandmarkCascade, images: Any, shapes: Any, rng: np.random.Generator
) -> tuple[TreeLoss, Examples]:
    trainer, material = _few_faces(clone(model).set_params(tolerance=0), images, shapes, int(rng.integers(2**31)))
    task, chosen = (
        trainer.task(len(trainer.plans) - 1, trainer.training_starts(material, 1)),
        np.arange(len(material.true)),
    )
    for name, block in task.machine.blocks.items():  # as above: leaves that differ widely
        block *= 10 if name.startswith("leaf") else 1
    return task.loss, Examples(*task.batch(chosen, None))


def _few_faces(model: LandmarkEstimator, images: Any, shapes: Any, seed: int) -> tuple[Any, Material]:
    few = [images[index] for index in range(min(_SAMPLES, count_images(images)))]
    model.set_params(validation_fraction=0)
    return model._prepare(few, shapes[: len(few)], None, None, None, Unpaired(), Run(seed))


def _phases(model: BaseIODA | LandmarkIODA, X: Any, y: Any, seed: int) -> Callable[[Ops], list[Phase]]:
    def on(ops: Ops) -> list[Phase]:
        own = clone(model).set_params(backend=ops.name, validation_fraction=0, patience=None)
        if isinstance(own, LandmarkIODA):
            faces, material = _few_faces(own, X, y, seed)
            trainer, (corpus, _) = faces.ioda, faces.corpora(material)
        else:
            trainer, corpus, _ = own._prepare(X, y, None, None, Run(seed))
        return [trainer.phase(part, corpus, None) for part in trainer.parts()]

    return on
