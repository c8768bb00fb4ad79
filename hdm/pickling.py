"""Pickles that name a class as `hdm` exports it, so that they still open after its file has moved."""

from typing import Any

import hdm


class PickledByPublicName:
    """A mixin for public classes. A user's subclass is pickled in the usual way."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        kind = type(self)
        if hdm._HOMES.get(kind.__name__) and getattr(hdm, kind.__name__) is kind:
            return hdm._blank, (kind.__name__,), self.__getstate__()
        return super().__reduce_ex__(protocol)
