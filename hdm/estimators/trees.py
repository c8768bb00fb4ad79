"""What the classifier and the regressor share."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from hdm.engine.losses import Loss
from hdm.errors import CollapseWarning, check_real
from hdm.estimators import inputs, options
from hdm.estimators.base import RUN_OPTIONS, Estimator
from hdm.estimators.samples import Samples, read_samples
from hdm.estimators.targets import require_given
from hdm.models.machine import ONE_PATH, Machine
from hdm.models.presets import Problem
from hdm.models.recipe import TreeRecipe
from hdm.models.scaling import Scaling
from hdm.training.array_task import ArrayTask, Examples
from hdm.training.ioda import pretrain_decoder
from hdm.training.loop import train
from hdm.training.run import Run
from hdm.training.tree_task import check_trainable, new_machine, training_cost
from hdm.tree.architecture import Architecture
from hdm_kernels.contract import Host, Index, Ops

_LEAF_USE_SAMPLES = 5000


@dataclass(repr=False, eq=False)
class BaseDHM(Estimator[Machine]):
    __doc__ = f"""Parameters
    ----------
    preset : {{"auto", "separated", "connected", "sparse", "ndf"}}
        The architecture and its recipe. "auto" is our best for the data's shape; the others are the paper's.
        Every option below that is None takes its value from the preset.
    architecture : Architecture, optional
        Your own tree and networks, in place of the preset's and of the next five options.
    depth, n_trees : int
        The levels of dividing nodes (7 makes 127 of them), and the number of trees, whose predictions are averaged.
    leaves : {{"constant", "linear", "network"}}
    dropout : float
        The share of features that training sets to zero.
    density : float
        The share of non-zero entries in the fixed kernels of preset "sparse".
    prune : float
        Algorithm 1's threshold, used in prediction alone: 0.5 takes one path, 0 takes all. It can change after `fit`.
    epochs, batch_size : int
    learning_rate : float
    schedule : {{"constant", "cosine", "one_cycle", "linear", "step"}}
    optimizer : {{"adam", "sgd"}}
    momentum, weight_decay : float
        SGD's momentum, and decay that is decoupled from the gradient.
    loss : Loss, optional
        By default the paper's: negative log-likelihood, or squared error.
    objective : {{"blend", "each"}}
        Apply the loss to the blend of the leaves, as in the paper, or to each leaf, so that one path is as good as all.
    leaf_update : {{"running", "full", "least_squares", "gradient"}}
        How constant leaves learn: by eq. 8 or 12 on running sums, or on a full pass after each epoch; by least
        squares (regression only); or by gradient descent.
    tolerance : float
        Training skips a subtree whose possible share of a sample's result is below this; 0 trains exactly.
    final_tolerance : float
        `tolerance` rises tenfold every 600 steps, up to this. That saves time, and may cost a little accuracy.
    balance : float
        The weight of a bonus for using the leaves evenly.
    shift : int
        Training moves each image by up to this many pixels.
    flip : bool
        Training mirrors half of the images.
    validation_fraction : float
        The share of the samples that is held out and scored after each epoch, on one path; 0.1 if `patience` is set.
    patience : int
        Stop after this many epochs without a better validation score, and keep the best epoch.
    {RUN_OPTIONS}

    Attributes
    ----------
    architecture_ : Architecture
    recipe_ : dict
        The training options, with the preset's values filled in.
    input_shape_ : tuple
        (features,) or (height, width, channels).
    n_parameters_ : int
    history_ : list of dict
        The figures of each epoch.
    leaf_use_ : ndarray of shape (n_leaves,)
        The share of training samples whose one path ends at each of `architecture_.tree.leaves`.
    score_histograms_ : dict of int to ndarray of shape (500,)
        Counts of the routers' scores after steps 1, 7 and 500 and the last.
    """

    preset: str = "auto"
    _: KW_ONLY
    architecture: Architecture | None = None
    depth: int | None = None
    n_trees: int | None = None
    leaves: str | None = None
    dropout: float | None = None
    density: float | None = None
    prune: float = ONE_PATH
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    schedule: str | None = None
    optimizer: str | None = None
    momentum: float | None = None
    weight_decay: float | None = None
    loss: Loss | None = None
    objective: str | None = None
    leaf_update: str | None = None
    tolerance: float | None = None
    final_tolerance: float | None = None
    balance: float | None = None
    shift: int | None = None
    flip: bool | None = None
    validation_fraction: float | None = None
    patience: int | None = None

    _classifies: ClassVar[bool]
    _default_loss: ClassVar[Loss]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a new model.

        Parameters
        ----------
        X : array of shape (n, features), (n, height, width) or (n, height, width, channels)
            Of any real type and scale; the model learns its own scaling. A pandas frame may have text, dates and gaps.
            A large memory-mapped array or HDF5 dataset is streamed.
        y : array of shape (n,), or for regression (n, ...)
        sample_weight : array of shape (n,), optional
        """
        with self._fitting() as run:
            examples = self._fit(X, y, sample_weight, run)
        if not run.team.rank:
            self._warn_of_collapse(self._leaves_needed(examples))
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, run: Run) -> Examples:
        rng = np.random.default_rng(run.seed)
        machine, recipe, examples, validation = self._prepare(X, y, sample_weight, rng, run)
        ops = self._training_ops(run, recipe.epochs * len(examples.data), training_cost(machine.plan, recipe))
        with run.activity("Training") as progress:
            task = ArrayTask(machine, ops, run.team, self._loss(), recipe, examples, validation)
            self.history_ = train(task, recipe, run.seed, run, progress.report)
            task.finish()
            sample = rng.permutation(len(examples.data))[:_LEAF_USE_SAMPLES]
            ends, tree = machine.apply(ops, examples.data[sample], ONE_PATH), machine.plan.tree
        self.leaf_use_ = np.bincount(ends.ravel(), minlength=tree.n_nodes)[tree.leaves] / len(sample)
        self.recipe_, self.score_histograms_, self._model = dict(vars(recipe)), task.histograms, machine
        return examples

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, rng: np.random.Generator, run: Run
    ) -> tuple[Machine, TreeRecipe, Examples, Examples | None]:
        """Check the data and options; return a new machine, its recipe, and what to train and validate on."""
        check_real("prune", self.prune, 0, 1, "[]")
        require_given(self, y)
        data, shape = read_samples(self, X, None)
        targets, weights, n_outputs = self._read_targets(y, inputs.read_weights(sample_weight, len(data)))
        examples, validation = self._hold_out(Examples(data, targets, weights), rng)
        plan, recipe = options.resolve(vars(self), Problem(shape, len(examples.data), self._classifies), n_outputs)
        check_trainable(plan, recipe)
        run.trains_on(data, targets, weights, *(summary := run.survey(examples.data)))
        machine = new_machine(plan, self._classifies, Scaling.standard(summary), rng)
        if sizes := vars(self).get("decoder_layer_sizes"):
            machine.decoder = pretrain_decoder(self._ops(0, run.team), examples.targets, sizes, run.seed, run)
        return machine, recipe, examples, validation

    def _loss(self) -> Loss:
        return self._default_loss if self.loss is None else self.loss

    def _read_targets(self, y: Any, weights: Host) -> tuple[Host, Host, int]:
        """Learn how `y` is encoded; return it encoded, the final sample weights and the number of outputs."""
        raise NotImplementedError

    def _encode(self, y: Any) -> Host:
        """Return `y` in the encoding that was learned."""
        raise NotImplementedError

    def _hold_out(self, examples: Examples, rng: np.random.Generator) -> tuple[Examples, Examples | None]:
        """Leave out the samples of no weight, and split the rest; by class, if there are classes."""
        if not examples.weights.any():
            raise ValueError("all sample weights are zero; at least one must be positive")
        if not examples.weights.all():
            examples = examples.select(np.flatnonzero(examples.weights))
        relative = examples.weights / examples.weights.max()
        examples, n = examples._replace(weights=relative / relative.mean()), len(relative)
        fraction = inputs.held_share(self.validation_fraction, self.patience)
        kept, held = inputs.hold_out(n, fraction, rng, examples.targets if self._classifies else None)
        return (examples.select(kept), examples.select(held)) if len(held) else (examples, None)

    def _warn_of_collapse(self, enough: int) -> None:
        tree = self.architecture_.tree
        roots = tree.root[tree.leaves]
        used, available = np.bincount(roots, self.leaf_use_ >= 0.002), np.bincount(roots)
        needed = np.minimum(available, enough)
        if (used < needed).mean() >= 0.5:  # in a forest, a few plain trees do no harm
            worst = (used - needed).argmin()
            warnings.warn(
                f"{'the tree' if tree.n_trees == 1 else f'tree {worst}'} "
                f"collapsed onto {used[worst]:.0f} of its {available[worst]} leaves; "
                "try more epochs, a higher balance, or a lower learning_rate or tolerance",
                CollapseWarning,
                stacklevel=3,
            )

    def _leaves_needed(self, examples: Examples) -> int:
        return 2

    @property
    def architecture_(self) -> Architecture:
        return self._fitted().plan.architecture

    @property
    def input_shape_(self) -> tuple[int, ...]:
        return self._fitted().plan.shape

    @property
    def n_parameters_(self) -> int:
        return self._fitted().n_parameters

    def _query(self, X: Any) -> tuple[Ops, Samples, float]:
        """Return the arguments that the machine's methods take."""
        data, _ = read_samples(self, X, self.input_shape_)
        prune = check_real("prune", self.prune, 0, 1, "[]")
        return self._ops(len(data) * self._model.most_multiplications(prune)), data, prune

    def _predict(self, X: Any) -> Host:
        with np.errstate(all="ignore"):
            return inputs.unless_overflowed(self._fitted().predict(*self._query(X)))

    def multiplications(self, X: Any) -> float:
        """Return a sample's mean number of multiplications, in conv and dense layers, at the current `prune`."""
        return self._fitted().multiplications(*self._query(X))

    def apply(self, X: Any) -> Index:
        """Return the node number of the heaviest leaf that each sample reaches: (n,), or (n, n_trees) for a forest."""
        leaves = self._fitted().apply(*self._query(X))
        return leaves[:, 0] if leaves.shape[1] == 1 else leaves

    def decision_path(self, X: Any) -> sparse.csr_array:
        """Return the path weight at each node that a sample visits, as a sparse (n, n_nodes); 1 on a single path."""
        return self._fitted().path_weights(*self._query(X))

    def leaf_use(self, X: Any) -> Host:
        """Return the mean path weight of each of `architecture_.tree.leaves`; those of each tree sum to 1."""
        paths = self.decision_path(X)
        return paths.sum(axis=0)[self.architecture_.tree.leaves] / paths.shape[0]
