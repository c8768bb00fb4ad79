"""The Deep Hierarchical Machine (DHM), a neural decision tree, as a classifier and as a regressor."""

import warnings
from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy import sparse

from hdm.errors import CollapseWarning
from hdm.estimators.arrays import ArrayEstimator, ClassesEstimator, ValuesEstimator
from hdm.estimators.base import Fitted
from hdm.estimators.parameters import with_options
from hdm.estimators.tree_setup import TreeSetup, set_up
from hdm.machine import Machine
from hdm.models.predictor import Predictor, Routing
from hdm.models.tree_model import TreeModel
from hdm.options.run import RunOptions
from hdm.options.training import Validation
from hdm.options.trees import ONE_PATH, ClassWeights, Decoding, Pruning, TreeChoice, TreeDesign, TreeRecipe
from hdm.training.array_task import ArrayTask
from hdm.training.loop import train
from hdm.training.run import Run
from hdm.training.tree_task import training_cost
from hdm_kernels.contract import Host, Index

_LEAF_USE_SAMPLES = 5000
_IDLE_LEAF, _RARE_CLASS = 0.002, 0.01  # shares of the samples


class BaseDHM(ArrayEstimator):
    _classifies: ClassVar[bool]

    architecture_ = Fitted("core.plan.architecture")
    leaf_use_ = Fitted("routing.leaf_use")
    score_histograms_ = Fitted("routing.score_histograms")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a new model.

        Parameters
        ----------
        X : array of shape (n, features), (n, height, width) or (n, height, width, channels)
            Of any real type and scale; the model learns its own scaling. A pandas, polars or Arrow frame may have text,
            dates and gaps. A list of Pillow images is read as their files would be.
            A large memory-mapped array or HDF5 dataset is streamed.
        y : array of shape (n,), or for regression (n, ...)
            Each sample's label, or its values.
        sample_weight : array of shape (n,), default=None
            How much each sample counts.

        Returns
        -------
        self
        """
        self._train(lambda run: self._fit(X, y, sample_weight, run))
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, run: Run) -> Predictor:
        rng = np.random.default_rng(run.seed)
        setup = set_up(self, self._classifies, X, y, sample_weight, rng, run)
        model, recipe, samples = setup.model, setup.recipe, setup.training.data
        ops = run.training_ops(recipe.epochs * len(samples), training_cost(model.plan, recipe))
        with run.activity("Training") as progress:
            task = ArrayTask(model, ops, run.communicator, setup.loss, recipe, setup.training, setup.validation)
            history = train(task, recipe, run.seed, run, progress.report)
            task.finish()
            ends = model.apply(ops, samples[rng.permutation(len(samples))[:_LEAF_USE_SAMPLES]], ONE_PATH)
        tree = model.plan.tree
        leaf_use = np.bincount(ends.ravel(), minlength=tree.n_nodes)[tree.leaves] / len(ends)
        if not run.communicator.rank:
            _warn_of_collapse(setup, leaf_use)
        provenance = self._provenance(dict(vars(recipe)), history)
        return Predictor(
            provenance, setup.format, setup.scaling, model, setup.output, Routing(leaf_use, task.histograms)
        )

    def _tree_model(self) -> TreeModel:
        return cast(TreeModel, self._fitted().core)

    @property
    def machine_(self) -> Machine:
        model, settings = self._tree_model(), (self.backend, self.n_jobs)
        return model.cached(("machine", settings), lambda: Machine._of(model, *settings, random_state=0))

    def apply(self, X: Any) -> Index:
        """Find the leaf that each sample ends at; of several, the one with the highest weight.

        Parameters
        ----------
        X : array or table
            As in `fit`.

        Returns
        -------
        ndarray of shape (n,), or (n, n_trees) for a forest
            Node numbers, as in `architecture_.tree`.
        """
        leaves = self._tree_model().apply(*self._fitted().query(X, self._settings()))
        return leaves[:, 0] if leaves.shape[1] == 1 else leaves

    def decision_path(self, X: Any) -> sparse.csr_array:
        """Find the nodes that each sample visits.

        Parameters
        ----------
        X : array or table
            As in `fit`.

        Returns
        -------
        sparse array of shape (n, n_nodes)
            The probability with which the sample reaches each node; 1 all along a single path.
        """
        return self._tree_model().path_weights(*self._fitted().query(X, self._settings()))

    def leaf_use(self, X: Any) -> Host:
        """Find the share of the samples that reaches each leaf.

        Parameters
        ----------
        X : array or table
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_leaves,)
            In the order of `architecture_.tree.leaves`. Those of each tree sum to 1.
        """
        paths = self.decision_path(X)
        return paths.sum(axis=0)[self.architecture_.tree.leaves] / paths.shape[0]


def _warn_of_collapse(setup: TreeSetup, leaf_use: Host) -> None:
    tree = setup.model.plan.tree
    roots = tree.root[tree.leaves]
    used, available = np.bincount(roots, leaf_use >= _IDLE_LEAF), np.bincount(roots)
    needed = np.minimum(available, _leaves_needed(setup))
    if (used < needed).mean() >= 0.5:  # in a forest, a few plain trees do no harm
        worst = (used - needed).argmin()
        warnings.warn(
            f"{'the tree' if tree.n_trees == 1 else f'tree {worst}'} "
            f"collapsed onto {used[worst]:.0f} of its {available[worst]} leaves; "
            "try more epochs, a higher balance, or a lower learning_rate or tolerance",
            CollapseWarning,
            stacklevel=6,
        )


def _leaves_needed(setup: TreeSetup) -> int:
    """A constant leaf predicts one class, so each class that is not rare needs one. Otherwise two will do."""
    if not setup.model.probabilities:
        return 2
    _, labels, weights = setup.training
    shares = np.minimum(np.bincount(labels), np.bincount(labels, weights)) / len(labels)
    classes = int((shares > _RARE_CLASS).sum())
    return classes if setup.model.plan.architecture.leaf is None else min(2, classes)


_ATTRIBUTES = """architecture_ : Architecture
        The tree and its layers.
    machine_ : Machine
        The engine, with these very weights. It takes scaled inputs, and gives probabilities or scaled values.
    recipe_ : dict
        The options of training, with the preset's values filled in.
    input_shape_ : tuple
        (features,) or (height, width, channels).
    n_parameters_ : int
        How many numbers were trained.
    history_ : list of dict
        The figures of each epoch.
    leaf_use_ : ndarray of shape (n_leaves,)
        The share of the training samples whose one path ends at each of `architecture_.tree.leaves`.
    score_histograms_ : dict of int to ndarray of shape (500,)
        Counts of the routers' scores after steps 1, 7 and 500 and the last."""


@with_options(TreeChoice, TreeDesign, Pruning, TreeRecipe, ClassWeights, Validation, RunOptions)
class DHMClassifier(ClassesEstimator, BaseDHM):
    __doc__ = f"""A neural decision tree for classes, which computes only the path that a sample takes.

    Small networks at the nodes send a sample down the tree, and the leaf that it reaches gives its class.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    {_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = hdm.DHMClassifier(n_trees=2, random_state=0).fit(X, y)
    >>> model.predict(X[[0, 60]])
    array([0, 1])
    """

    _kind = "DHMClassifier"
    _classifies = True

    classes_ = Fitted("output.classes")

    def predict_proba(self, X: Any) -> Host:
        """Estimate the probability of each class, from the paths that `prune` keeps.

        Parameters
        ----------
        X : array or table
            As in `fit`.

        Returns
        -------
        ndarray of shape (n, n_classes)
            In the order of `classes_`.
        """
        return self._fitted().predict_proba(X, self._settings())


@with_options(TreeChoice, TreeDesign, Decoding, Pruning, TreeRecipe, Validation, RunOptions)
class DHMRegressor(ValuesEstimator, BaseDHM):
    __doc__ = f"""A neural decision tree for one value or many, which computes only the path that a sample takes.

    Each output is scaled to mean 0 and deviation 1 for training, so all count equally.

    Attributes
    ----------
    {_ATTRIBUTES}

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> y = np.abs(X[:, 0]) + X[:, 1]
    >>> hdm.DHMRegressor(n_trees=2, random_state=0).fit(X, y).score(X, y) > 0.9
    True
    """

    _kind = "DHMRegressor"
    _classifies = False
