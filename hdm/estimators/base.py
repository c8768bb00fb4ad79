"""What every estimator shares."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import joblib
import numpy as np
import psutil
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from hdm.errors import check_choice
from hdm.estimators.encoding import encode
from hdm.training.journal import Journal
from hdm.training.run import Run
from hdm.training.team import ALONE, Team, everyone
from hdm_kernels import choose, get_ops
from hdm_kernels.contract import Ops

Model = TypeVar("Model")

_cores = cache(joblib.cpu_count)

RUN_OPTIONS = """backend : {"auto", "cpu", "cuda", "numpy"}
        Numba kernels in float32, or the slow float64 reference. "auto" takes a working GPU for a large job, and else
        the CPU; after `fit`, `backend_` says which.
    n_jobs : int
        Threads; None and -1 mean all cores. The results do not depend on it.
    random_state : int, RandomState or None
    verbose : int
        Show progress on standard error.
    checkpoint : path, optional
        A file that `fit` keeps its state in: after an epoch (once a second at most), at its end, and when stopped.
    resume : bool
        Go on from that file, if it exists. It must come from the same data and options.
    distributed : bool
        Under mpiexec or srun, all processes train one model together. If False, each trains its own."""


@dataclass(repr=False, eq=False, kw_only=True)
class Estimator(BaseEstimator, Generic[Model]):
    backend: str = "auto"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0
    checkpoint: str | os.PathLike[str] | None = None
    resume: bool = False
    distributed: bool = True

    _target_name: ClassVar[str | None] = None  # the column of y, which `hdm train` notes on the instance
    _OF_THIS_RUN: ClassVar = ("backend", "n_jobs", "verbose", "checkpoint", "resume", "distributed")

    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self.recipe_: dict[str, Any]
            self.history_: list[dict[str, Any]]
            self._model: Model

    def _options(self) -> dict[str, Any]:
        """Return, as JSON's values, the options that belong to the model and not to the computer."""
        options = {name: value for name, value in self.get_params(deep=False).items() if name not in self._OF_THIS_RUN}
        if isinstance(self.random_state, np.random.RandomState):
            options["random_state"] = None
        return {name: encode(value) for name, value in options.items()}

    @contextmanager
    def _fitting(self) -> Iterator[Run]:
        """A fit that fails leaves the estimator as it was."""
        earlier, run = dict(vars(self)), self._new_run()
        try:
            with run.deferring_signals():
                yield run
            if run.journal:
                run.journal.write()
        except BaseException:
            self.__dict__ = earlier
            raise

    def _new_run(self) -> Run:
        check_choice("resume", self.resume, (False, True))
        check_choice("distributed", self.distributed, (False, True))
        team = everyone() if self.distributed else ALONE
        seed = team.leaders(int(check_random_state(self.random_state).randint(2**31 - 1)))
        if self.checkpoint is None:
            if self.resume:
                raise ValueError("resume=True needs the file to go on from, as checkpoint=PATH")
            return Run(seed, bool(self.verbose), None, team)
        journal = Journal(self.checkpoint, writer=not team.rank)
        if journal.writer:
            journal.open(self.resume)
        journal.identity, journal.states = team.leaders((journal.identity, journal.states))
        for name, value in ({"estimator": type(self).__name__} | self._options()).items():
            if name != "prune":
                journal.agree(name, json.loads(json.dumps(value)))
        return Run(journal.identity.setdefault("seed", seed), bool(self.verbose), journal, team)

    def _training_ops(self, run: Run, samples: int, multiplications: float) -> Ops:
        """Choose the back end for so many samples, over all epochs, and say which it is."""
        ops = self._ops(3 * samples * multiplications, run.team)
        self.backend_ = ops.name
        run.say(f"Back end: {ops.name}" + f", on each of {run.team.size} processes" * (run.team.size > 1))
        return ops

    def _ops(self, multiplications: float, team: Team = ALONE) -> Ops:
        jobs = self.n_jobs
        if jobs is None:  # a launcher may have bound this process to its share of the cores already
            jobs = _cores() if team is ALONE else max(1, min(_cores(), psutil.cpu_count() // team.local_size))
        elif isinstance(jobs, bool) or not isinstance(jobs, int | np.integer) or jobs == 0:
            raise ValueError(f"n_jobs must be None or a whole number other than 0; got {self.n_jobs!r}")
        threads = int(jobs if jobs > 0 else max(1, _cores() + 1 + jobs))
        return get_ops(choose(self.backend, multiplications, team.local_rank), threads, team.local_rank)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            check_is_fitted(self)
        return self._model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to an HDF5 file, for `hdm.load`. If that fails, an earlier file at `path` stays whole."""
        from hdm.estimators.files import save  # which imports the estimators in turn

        save(self, path)
