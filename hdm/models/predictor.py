"""A fitted model of arrays or tables, as one value."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from hdm.errors import check_choice, check_real
from hdm.inputs.ranges import TrainingRange
from hdm.inputs.reading import InputFormat
from hdm.inputs.samples import Samples
from hdm.inputs.scaling import Scaling
from hdm.models import compiled
from hdm.models.base import FittedModel, Settings
from hdm.models.description import Content, Core, Provenance, describe_core, restore_core
from hdm.models.export import export
from hdm.models.outputs import Classes, Output, Values, checked_shape, restore_output
from hdm.models.tree_model import SCORE_BINS, TreeModel
from hdm_data import TableEncoding
from hdm_data.dataset import RESIZES
from hdm_data.files import AnyPath
from hdm_kernels.contract import Host, Index, Ops


class Routing(NamedTuple):
    """How a tree routed its training samples."""

    leaf_use: Host  # the share of them that ends at each leaf
    score_histograms: dict[int, Index]  # of the routers' scores, after some of the steps


@dataclass
class Predictor(FittedModel):
    """`format` reads X and `scaling` scales it; `core` gives a row for each sample; `output` says what it means."""

    format: InputFormat
    scaling: Scaling
    core: Core
    output: Output
    routing: Routing | None = None
    target_name: str | None = None  # the column that y came from, if that was a file

    @property
    def n_parameters(self) -> int:
        return self.core.n_parameters

    def query(self, X: Any, settings: Settings | None = None) -> tuple[Ops, Samples, float]:
        """Return the arguments that the core's methods take."""
        settings = settings or self.settings
        samples = Samples(self.format.read(X, self.provenance.kind), self.scaling)
        prune = settings.checked_prune()
        return settings.ops(len(samples) * self.core.most_multiplications(prune)), samples, prune

    def _rows(self, X: Any, settings: Settings | None) -> Host:
        samples = Samples(self.format.read(X, self.provenance.kind), self.scaling)
        return compiled.predict(self.core, compiled.ArrayFeed(), samples, settings or self.settings)

    def predict(self, X: Any, settings: Settings | None = None) -> Host:
        return self.output.predictions(self._rows(X, settings))

    def predict_proba(self, X: Any, settings: Settings | None = None) -> Host:
        if isinstance(self.output, Values):
            raise ValueError("this model gives values, which have no probabilities")
        return self.output.probabilities(self._rows(X, settings))

    def multiplications(self, X: Any, settings: Settings | None = None) -> float:
        return self.core.multiplications(*self.query(X, settings))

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
        arrays |= output_arrays | {"inputs": np.array([self.scaling.offset, self.scaling.scale])}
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
        format, output = _restore_format(description), restore_output(content)
        if arrays["inputs"].shape != (2, format.shape[-1]):
            raise ValueError("the input scaling does not fit the input's shape")
        scaling = Scaling(*arrays["inputs"].astype(np.float64))
        format = replace(format, training_range=_restore_range(arrays, scaling, format))
        core = restore_core(content, format.shape, output.size, isinstance(output, Classes))
        if isinstance(core, TreeModel) != provenance.kind.startswith("DHM"):
            raise ValueError(f"its network is not that of a {provenance.kind}")
        routing = _restore_routing(content, core.plan.tree.n_leaves) if isinstance(core, TreeModel) else None
        name = description.get("target_name")
        return cls(provenance, format, scaling, core, output, routing, None if name is None else str(name))


def _restore_format(description: dict[str, Any]) -> InputFormat:
    shape = checked_shape("the input's size", description["input_shape"])
    if len(shape) not in (1, 3):
        raise ValueError(f"the input has shape {shape}")
    if not description.get("table"):
        white = check_real("white", description["white"], 0, ends="()") if "white" in description else None
        resize = description.get("resize", "stretch")  # as every model of format 1 does
        check_choice("resize", resize, RESIZES)
        names = tuple(map(str, description["feature_names"])) or None
        return InputFormat(shape, names, white=white, resize=resize)
    encoding = TableEncoding.from_json(description["table"])
    if (len(encoding.names),) != shape:
        raise ValueError(f"its table has {len(encoding.names)} inputs, and its network {shape}")
    return InputFormat(shape, tuple(column.name for column in encoding.columns), encoding)


def _restore_range(arrays: dict[str, Host], scaling: Scaling, format: InputFormat) -> TrainingRange:
    if "input_range" not in arrays:
        return TrainingRange.assumed(scaling, is_image=len(format.shape) == 3)
    low, high, deviation = arrays["input_range"].reshape(3, format.shape[-1]).astype(np.float64)
    return TrainingRange(low, high, deviation)


def _restore_routing(content: Content, n_leaves: int) -> Routing:
    description, arrays = content
    histograms = arrays["score_histograms"].reshape(-1, SCORE_BINS)
    by_step = dict(zip(description["histogram_steps"], histograms, strict=True))
    return Routing(arrays["leaf_use"].reshape(n_leaves), by_step)
