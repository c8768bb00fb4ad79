"""Options that belong to the computer and the occasion, and not to the model."""

import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from hdm.options.declaration import SWITCH, Group, Kind, option, refuse

_SWITCH_WITHOUT_FLAG = SWITCH._replace(flag=None)


@dataclass(frozen=True)
class RunOptions(Group):
    """A model file keeps none of these but the seed. The commands share their flags, which `cli/parser.py` has."""

    backend: str = option(
        "auto",
        Kind('{"auto", "cpu", "cuda", "numpy"}'),
        'Where to compute: in float32 kernels on the CPU or on a GPU, or in the slow float64 reference. "auto" takes '
        "a working GPU for a large job, and else the CPU; after `fit`, `backend_` says which.",
    )
    n_jobs: int | None = option(
        None,
        Kind("int"),
        "The number of threads; -1 means all cores, and so does None, except within joblib's workers or under "
        "OMP_NUM_THREADS. The results do not depend on it.",
    )
    random_state: Any = option(
        None, Kind("int or RandomState"), "The seed of every random draw. Give a number to get the same model again."
    )
    verbose: int = option(0, Kind("int"), "Above 0, show progress on standard error.")
    callback: Callable[[dict[str, float]], Any] | None = option(
        None,
        Kind(
            "callable", lambda name, value: refuse(not callable(value), f"callback must be a function; got {value!r}")
        ),
        "Called after each epoch with its figures, as `history_` has them. If it returns True, that network's "
        "training ends.",
    )
    checkpoint: str | os.PathLike[str] | None = option(
        None,
        Kind("path"),
        "A file that `fit` keeps its state in: after an epoch (once a second at most), at its end, and when stopped.",
    )
    resume: bool = option(
        False, _SWITCH_WITHOUT_FLAG, "Go on from that file, if it exists. It must come from the same data and options."
    )
    distributed: bool = option(
        True,
        _SWITCH_WITHOUT_FLAG,
        "Under mpiexec or srun, all processes train one model together. If False, each trains its own.",
    )


OF_THE_COMPUTER = tuple(field.name for field in fields(RunOptions) if field.name != "random_state")
