"""What every reader returns, and what it raises."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray


class DataError(ValueError):
    """A data file cannot be read. The message names the file, the place and the cause."""


@dataclass(frozen=True)
class Dataset:
    samples: NDArray[Any]
    labels: NDArray[Any] | None
    files: tuple[Path, ...]
    split: str | None = None  # "train" or "test", where the files' names say so

    @property
    def source(self) -> str:
        return " and ".join(map(str, self.files))
