"""IODA as a regressor and as a classifier of structured outputs."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, log_expit, softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from hdm.engine.layers import Sigmoid
from hdm.engine.stream import Stream
from hdm.estimators import inputs, targets
from hdm.estimators.base import RUN_OPTIONS, Estimator
from hdm.estimators.ioda_options import IODA_OPTIONS, IodaOptions
from hdm.estimators.samples import Samples, concatenated, read_samples
from hdm.estimators.values import ValuesMixin
from hdm.models import ioda_presets
from hdm.models.ioda_presets import IodaPreset
from hdm.models.mlp import MLP
from hdm.models.scaling import Scaling, Summary
from hdm.training.ioda import Corpus, IodaTrainer, new_mlp
from hdm.training.mlp_task import Feed
from hdm.training.run import Run
from hdm_kernels.contract import Host, Index

_REACH = 0.9  # of scaled values under a tanh, which never gets to 1


@dataclass(repr=False, eq=False)
class BaseIODA(IodaOptions, Estimator[MLP]):
    __doc__ = f"""Parameters
    ----------
    {IODA_OPTIONS}
    {RUN_OPTIONS}

    Attributes
    ----------
    recipe_ : dict
        The options, with the preset's values filled in.
    input_shape_ : tuple
    n_parameters_ : int
    history_ : list of dict
        The figures of each epoch, with the name of its "phase".
    """

    _classifies: ClassVar[bool]

    def fit(self, X: Any, y: Any, *, unpaired_X: Any = None, unpaired_y: Any = None) -> Self:
        """Train a new model.

        Parameters
        ----------
        X : array of shape (n, features), (n, height, width) or (n, height, width, channels)
            As in `DHMRegressor.fit`.
        y : array of shape (n, ...)
        unpaired_X, unpaired_y : arrays like `X` and `y`, each of any length, optional
            Inputs that have no output, and outputs that have no input. The autoencoders learn from them too.
        """
        with self._fitting() as run:
            trainer, corpus, validation = self._prepare(X, y, unpaired_X, unpaired_y, run)
            self.history_ = trainer.run(corpus, validation, run)
            self.recipe_, self._model = vars(trainer.design) | vars(trainer.recipe), trainer.mlp
        return self

    def _prepare(
        self, X: Any, y: Any, unpaired_X: Any, unpaired_y: Any, run: Run
    ) -> tuple[IodaTrainer, Corpus, Corpus | None]:
        """Check the data and options; return a trainer with a new network, and what to train and validate on."""
        targets.require_given(self, y)
        data, shape = read_samples(self, X, None)
        n, outputs = len(data), self._read_targets(y, len(data), unpaired_y)
        if unpaired_X is not None:
            data = concatenated(data, read_samples(self, unpaired_X, shape, "unpaired_X")[0])
        preset = self._resolve(ioda_presets.auto(n), len(data) > n, len(outputs) > n)
        kept, held = inputs.hold_out(n, self._held_share(), np.random.default_rng(run.seed))
        run.trains_on(data, outputs, n, *(summary := run.survey(data)))
        scaling = Scaling.onto(summary, 0, 1) if preset.bounded else Scaling.standard(summary)
        mlp = new_mlp(
            shape, (), preset.design.layers(outputs.shape[1], self._scale(outputs, preset)), scaling, run.seed
        )
        ops = self._training_ops(run, n * preset.recipe.epochs, mlp.n_multiplications)

        def rows(values: Samples, own: Scaling, chosen: Index) -> Feed:
            if isinstance(values, Stream):
                stream = values[chosen]
                return Feed(len(chosen), lambda samples, _: own.load(ops, stream, samples), stream)
            return Feed(len(chosen), lambda samples, _: own.load(ops, values, chosen[samples]))

        def corpus(pairs: Index, unpaired: bool) -> Corpus:
            sides = (data, scaling), (outputs[:, None, None], self._targets)
            paired = [rows(*side, pairs) for side in sides]
            every = [
                rows(values, own, np.r_[pairs, n : len(values)]) if unpaired and len(values) > n else same
                for (values, own), same in zip(sides, paired, strict=True)
            ]
            return Corpus(*paired, *every)

        trainer = IodaTrainer(ops, mlp, preset.design, preset.recipe, [Sigmoid()] * preset.bounded, self._classifies)
        return trainer, corpus(kept, True), corpus(held, False) if len(held) else None

    def _read_targets(self, y: Any, n: int, unpaired: Any) -> Host:
        """Learn the form of `y`; return it, and then the unpaired outputs, as a matrix."""
        y = targets.read_values("y", y, n)
        self._target_shape = y.shape[1:]
        if unpaired is not None:
            if (unpaired := targets.read_values("unpaired_y", unpaired, None)).shape[1:] != y.shape[1:]:
                raise ValueError(
                    f"unpaired_y has shape {unpaired.shape}, and y has {y.shape}; only the length may differ"
                )
            y = np.concatenate([y, unpaired])
        return np.ascontiguousarray(y.reshape(len(y), -1))

    def _scale(self, outputs: Host, preset: IodaPreset) -> str:
        """Learn the scaling of the outputs, and return the activation that gives them."""
        if self._classifies:
            self._targets = Scaling.identity(outputs.shape[1])
            return "identity"
        summary = Summary.whole(outputs)
        self._targets = Scaling.onto(summary, -_REACH, _REACH) if preset.bounded else Scaling.standard(summary)
        return "tanh" if preset.bounded else "identity"

    @property
    def input_shape_(self) -> tuple[int, ...]:
        return self._fitted().shape

    @property
    def n_parameters_(self) -> int:
        return self._fitted().n_parameters

    def _predict(self, X: Any) -> Host:
        data, _ = read_samples(self, X, self.input_shape_)
        with np.errstate(all="ignore"):
            return inputs.unless_overflowed(
                self._model.predict(self._ops(len(data) * self._model.n_multiplications), data)
            )

    def multiplications(self, X: Any) -> float:
        """Return the number of multiplications for a sample, which is the same for all."""
        read_samples(self, X, self.input_shape_)
        return float(self._model.n_multiplications)


class IODARegressor(ValuesMixin, BaseIODA):
    __doc__ = f"""A dense network for outputs that depend on each other, which can be pre-trained from both ends.

    The outputs of a sample may have any shape. Each is scaled for training, so all count equally.

    {BaseIODA.__doc__}"""

    _classifies = False


class IODAClassifier(ClassifierMixin, BaseIODA):
    __doc__ = f"""A dense network for many binary outputs, such as tags or a mask, pre-trained from both ends.

    `y` is 0 and 1, of any shape (n, ...). A list or one column of labels works too, with an output for each class.

    {BaseIODA.__doc__}"""

    _classifies = True

    def _read_targets(self, y: Any, n: int, unpaired: Any) -> Host:
        y = targets.dense(y)
        if y.shape[1:] in ((), (1,)):
            self.classes_, labels = np.unique(targets.read_labels(y, n), return_inverse=True)
            self._target_shape = ()
            if unpaired is not None:
                labels = np.r_[labels, targets.positions("unpaired_y", unpaired, self.classes_)]
            return (labels[:, None] == np.arange(len(self.classes_))).astype(np.uint8)
        outputs = super()._read_targets(y, n, unpaired)
        if (wrong := (outputs != 0) & (outputs != 1)).any():
            row, column = np.argwhere(wrong)[0]
            place = f"y[{row}]" if row < n else f"unpaired_y[{row - n}]"
            raise ValueError(
                f"outputs must be 0 or 1, and {place} has {outputs[row, column]:g}; for values, use IODARegressor"
            )
        self.classes_ = np.arange(outputs.shape[1], dtype=np.int64)
        return outputs.astype(np.uint8)

    def predict_proba(self, X: Any) -> Host:
        """Return the probability that each output is 1; for a list of labels, (n, n_classes) that sum to 1."""
        logits = self._predict(X)
        if self._target_shape:
            return expit(logits).reshape(len(logits), *self._target_shape)
        return softmax(log_expit(logits), axis=1)

    def predict(self, X: Any) -> Host:
        """Return (n, ...), as `y` was in `fit`."""
        shares = self.predict_proba(X)
        return (shares > 0.5).astype(np.int64) if self._target_shape else self.classes_[shares.argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the samples whose outputs are all right."""
        predicted = self.predict(X)
        return accuracy_score(
            *(map(targets.flat, (y, predicted)) if self._target_shape else (y, predicted)), sample_weight=sample_weight
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
