"""What every estimator shares."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from hdm_kernels import get_ops
from hdm_kernels.contract import Ops

_cores = cache(joblib.cpu_count)


class Estimator(BaseEstimator):
    backend: str
    n_jobs: int | None
    random_state: Any
    recipe_: dict[str, Any]
    history_: list[dict[str, float]]

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """A fit that fails leaves the estimator as it was."""
        earlier = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = earlier
            raise

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _ops(self) -> Ops:
        jobs = -1 if self.n_jobs is None else self.n_jobs
        if isinstance(jobs, bool) or not isinstance(jobs, int | np.integer) or jobs == 0:
            raise ValueError(f"n_jobs must be None or a whole number other than 0; got {self.n_jobs!r}")
        return get_ops(self.backend, int(jobs if jobs > 0 else max(1, _cores() + 1 + jobs)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to an HDF5 file, for `hdm.load`. If that fails, an earlier file at `path` stays whole."""
        from hdm.estimators.files import save  # which imports the estimators in turn

        save(self, path)
