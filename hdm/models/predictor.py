"""A fitted model of arrays or tables, as one value."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hdm.errors import check_choice, check_real
from hdm.inputs.digest import Digest
from hdm.inputs.embedding import Embedding
from hdm.inputs.ranges import TrainingRange
from hdm.inputs.reading import InputFormat
from hdm.inputs.samples import Samples
from hdm.inputs.scaling import Scaling
from hdm.models import compiled
from hdm.models.base import FittedModel, Settings
from hdm.models.description import Content, Core, Provenance, describe_core, prefixed, restore_core, under
from hdm.models.export import export
from hdm.models.features import features
from hdm.models.frontier import Frontier
from hdm.models.outputs import Classes, Output, Values, checked_shape, restore_output
from hdm.models.tree_model import SCORE_BINS, TreeModel
from hdm.options.trees import ONE_PATH
from hdm.tree.gates import Exits
from hdm_data import TableEncoding, TableOptions
from hdm_data.dataset import RESIZES
from hdm_data.files import AnyPath
from hdm_kernels.contract import Index, Ops


class Routing(NamedTuple):
    """How a tree routed its training samples."""

    leaf_use: NDArray  # the share of them that ends at each leaf
    score_histograms: dict[int, Index]  # of the routers' scores, after some of the steps


class Report(NamedTuple):
    """What `fit` found out about its model."""

    held_out: dict[str, Any] | None = None  # the score on samples that were not trained on
    notes: tuple[str, ...] = ()  # on the choices that "auto" made
    importances: NDArray | None = None  # of a table's columns
    n_samples: int = 0  # in its largest fit; 0 if that is not known


@dataclass
class Predictor(FittedModel):
    """`format` reads X and `scaling` scales it; `core` gives a row for each sample; `output` says what it means."""

    format: InputFormat
    scaling: Scaling | Embedding
    core: Core
    output: Output
    routing: Routing | None = None
    target_name: str | None = None  # the column that y came from, if that was a file
    frontier: Frontier | None = None  # if a budget can move its exits
    digest: Digest | None = None
    report: Report = field(default_factory=Report)

    @property
    def n_parameters(self) -> int:
        return self.core.n_parameters

    def within(self, budget: float | None) -> Self:
        """Return the model with its exits set for this budget; for None, as they are by default."""
        if budget is not None:
            check_real("budget", budget, 0, ends="()")
        if self.frontier and isinstance(core := self.core, TreeModel):
            frontier = self.frontier
            moved = core.cached(("budget", budget), lambda: core.with_thresholds(frontier.within(budget)))
            return self if moved is core else replace(self, core=moved)
        if budget is not None and budget < (cost := self.core.most_multiplications(ONE_PATH)):
            raise ValueError(
                f"budget={budget:,.0f} is below the {cost:,.0f} multiplications of this model, "
                "which has no exits to move; fit it with that budget"
            )
        return self

    def query(self, X: Any, settings: Settings | None = None) -> tuple[Ops, Samples, float]:
        """Return the arguments that the core's methods take."""
        settings = settings or self.settings
        samples = Samples(self.format.read(X, self.provenance.kind), self.scaling)
        prune = settings.checked_prune()
        return settings.ops(len(samples) * self.core.most_multiplications(prune)), samples, prune

    def _rows(self, X: Any, settings: Settings | None) -> NDArray:
        samples = Samples(self.format.read(X, self.provenance.kind), self.scaling)
        return compiled.predict(self.core, compiled.ArrayFeed(), samples, settings or self.settings)

    def predict(self, X: Any, settings: Settings | None = None) -> NDArray:
        return self.output.predictions(self._rows(X, settings))

    def predict_proba(self, X: Any, settings: Settings | None = None) -> NDArray:
        if isinstance(self.output, Values):
            raise ValueError("this model gives values, which have no probabilities")
        return self.output.probabilities(self._rows(X, settings))

    def multiplications(self, X: Any, settings: Settings | None = None) -> float:
        return self.core.multiplications(*self.query(X, settings))

    def features(self, X: Any, settings: Settings | None = None) -> NDArray:
        ops, samples, _ = self.query(X, settings)
        return features(self.core, ops, samples)

    def export(self, path: AnyPath, int8: Any = None, settings: Settings | None = None) -> None:
        export(self, path, int8, (settings or self.settings).checked_prune())

    def describe(self) -> Content:
        description, arrays = describe_core(self.core)
        output, output_arrays = self.output.describe()
        description |= output | {
            "input_shape": self.format.shape,
            "feature_names": list(self.format.names or ()),
            "table": self.format.encoding and self.format.encoding.to_json(),
            "target_name": self.target_name,
        }
        arrays |= output_arrays
        if isinstance(self.scaling, Embedding):
            arrays |= prefixed("embedding.", self.scaling.to_arrays())
        else:
            arrays["inputs"] = np.array([self.scaling.offset, self.scaling.scale])
        description |= {"spelling": self.format.spelling, "held_out": self.report.held_out, "notes": self.report.notes}
        description["n_samples"] = self.report.n_samples
        extras = {"frontier": self.frontier, "digest": self.digest}
        arrays |= {name: extra.to_array() for name, extra in extras.items() if extra}
        if self.report.importances is not None:
            arrays["importances"] = self.report.importances
        if self.format.image_shape:
            description["resize"] = self.format.resize
        if self.format.white:
            description["white"] = self.format.white
        training = self.format.training_range
        if training and training.measured:
            arrays["input_range"] = np.array([training.low, training.high, training.deviation])
        if self.routing:
            description["histogram_steps"] = list(self.routing.score_histograms)
            arrays["leaf_use"] = self.routing.leaf_use
            arrays["score_histograms"] = np.array(list(self.routing.score_histograms.values()))
        return self.provenance.describe() | description, arrays

    @classmethod
    def restore(cls, content: Content) -> Self:
        description, arrays = content
        provenance = Provenance.restore(description)
        format, output = _restore_format(description, "embedding.features" in arrays), restore_output(content)
        scaling = _restore_scaling(arrays, format)
        format = replace(format, training_range=_restore_range(arrays, scaling, format))
        shape = (len(scaling),) if isinstance(scaling, Embedding) else format.shape
        core = restore_core(content, shape, output.size, isinstance(output, Classes))
        if isinstance(core, TreeModel) != provenance.kind.startswith("DHM"):
            raise ValueError(f"its network is not that of a {provenance.kind}")
        routing = _restore_routing(content, core.plan.tree.n_leaves) if isinstance(core, TreeModel) else None
        name = description.get("target_name")
        frontier = _restore_frontier(arrays, core)
        digest = Digest.from_array(arrays["digest"]) if "digest" in arrays else None
        name, report = None if name is None else str(name), _restore_report(content, format)
        return cls(provenance, format, scaling, core, output, routing, name, frontier, digest, report)


def _restore_scaling(arrays: dict[str, NDArray], format: InputFormat) -> Scaling | Embedding:
    if format.embedded:
        (n_columns,) = format.shape
        return Embedding.from_arrays(under("embedding.", arrays), n_columns)
    if arrays["inputs"].shape != (2, format.shape[-1]):
        raise ValueError("the input scaling does not fit the input's shape")
    return Scaling(*arrays["inputs"].astype(np.float64))


def _restore_frontier(arrays: dict[str, NDArray], core: Core) -> Frontier | None:
    if "frontier" not in arrays:
        return None
    if not (isinstance(core, TreeModel) and isinstance(core.plan.architecture.gates, Exits)):
        raise ValueError("it has a frontier, and no exits")
    return Frontier.from_array(arrays["frontier"], core.plan.tree.depth)


def _restore_report(content: Content, format: InputFormat) -> Report:
    description, arrays = content
    importances = arrays["importances"].reshape(format.n_features) if "importances" in arrays else None
    held_out, notes = description.get("held_out"), tuple(map(str, description.get("notes", ())))
    return Report(dict(held_out) if held_out else None, notes, importances, int(description.get("n_samples", 0)))


def _restore_format(description: dict[str, Any], embedded: bool) -> InputFormat:
    shape = checked_shape("the input's size", description["input_shape"])
    if len(shape) not in (1, 3):
        raise ValueError(f"the input has shape {shape}")
    if not description.get("table"):
        white = check_real("white", description["white"], 0, ends="()") if "white" in description else None
        resize = description.get("resize", "stretch")  # as every model of format 1 does
        check_choice("resize", resize, RESIZES)
        names = tuple(map(str, description["feature_names"])) or None
        return InputFormat(shape, names, white=white, resize=resize, embedded=embedded)
    encoding = TableEncoding.from_json(description["table"], coded=embedded)
    if (len(encoding.names),) != shape:
        raise ValueError(f"its table has {len(encoding.names)} inputs, and its network {shape}")
    names, spelling = tuple(column.name for column in encoding.columns), TableOptions(**description.get("spelling", {}))
    return InputFormat(shape, names, encoding, embedded=embedded, spelling=spelling.spelling)


def _restore_range(arrays: dict[str, NDArray], scaling: Scaling | Embedding, format: InputFormat) -> TrainingRange:
    if "input_range" not in arrays and isinstance(scaling, Scaling):
        return TrainingRange.assumed(scaling, is_image=len(format.shape) == 3)
    low, high, deviation = arrays["input_range"].reshape(3, format.shape[-1]).astype(np.float64)
    return TrainingRange(low, high, deviation)


def _restore_routing(content: Content, n_leaves: int) -> Routing:
    description, arrays = content
    histograms = arrays["score_histograms"].reshape(-1, SCORE_BINS)
    by_step = dict(zip(description["histogram_steps"], histograms, strict=True))
    return Routing(arrays["leaf_use"].reshape(n_leaves), by_step)
