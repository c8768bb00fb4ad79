"""A model's arrays as its user sees them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


class SharedArrays(Mapping[str, NDArray]):
    """Arrays by name. Assigning to one copies into it, so its shape and its memory stay the model's."""

    def __init__(self, arrays: dict[str, NDArray]) -> None:
        self._arrays = arrays

    def __getitem__(self, name: str) -> NDArray:
        if name not in self._arrays:
            raise KeyError(f"the model has no array {name!r}; it has {', '.join(self._arrays)}")
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return repr(self._arrays)

    def __setitem__(self, name: str, values: Any) -> None:
        self.update({name: values})

    def update(self, arrays: Mapping[str, Any]) -> None:
        """Set several arrays, or none if one does not fit. A single number fills an array."""
        new = {name: np.array(values, self[name].dtype) for name, values in arrays.items()}
        for name, values in new.items():
            if values.shape not in ((), self[name].shape):
                raise ValueError(f"the array {name} has shape {self[name].shape}; got {values.shape}")
        for name, values in new.items():
            self[name][...] = values

    def copy(self) -> dict[str, NDArray]:
        """Return copies, which stay as they are when the model changes."""
        return {name: array.copy() for name, array in self._arrays.items()}
