"""What several commands do: check the flags and the output, and ask about a model."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hdm.models.outputs import Classes
from hdm.training.mpi import world
from hdm_data.files import check_writable, refuse_overwriting

_SWITCHES = ("probabilities", "detect")  # False by default; --no-flip and --mirror off give False too


def refuse_flags(options: Namespace, names: Iterable[str], subject: str) -> None:
    """Refuse the first of these flags that was given. A switch that is off was not; a number that is 0 was."""
    for name in names:
        if (value := getattr(options, name, None)) is not None and (value is not False or name not in _SWITCHES):
            raise ValueError(f"--{name.replace('_', '-')} does not apply to {subject}")


def check_output(path: str | Path, *inputs: str | Path) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input."""
    check_writable(path)
    refuse_overwriting(path, inputs)


def is_first_process(options: Namespace) -> bool:
    """Of several processes that train one model together, the first speaks and saves for all."""
    return not options.distributed or not world().rank


def pruning(model: Any) -> dict[str, float]:
    """IODA has no threshold."""
    return {"prune": model.prune} if hasattr(model, "prune") else {}


def gives_labels(model: Any) -> bool:
    """Whether a sample gets one of `classes_`, and not values or many binary outputs."""
    return isinstance(model.predictor_.output, Classes)
