"""What hdm raises and warns about, and the checks on arguments that every part shares."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import psutil


class ArchitectureError(ValueError):
    """A model cannot be built as described, for these inputs or on this computer.

    Examples
    --------
    >>> hdm.Conv(8, 5).output_shape((4, 4, 1))
    Traceback (most recent call last):
    hdm.errors.ArchitectureError: the image is too small for Conv(...): it is 4x4 when it gets there
    """


class ModelFileError(ValueError):
    """A file is not a whole, valid model.

    Examples
    --------
    >>> open("empty.h5", "w").close()
    >>> hdm.load("empty.h5")
    Traceback (most recent call last):
    hdm.errors.ModelFileError: empty.h5 is not an hdm model: it is empty
    """


class DivergenceError(ArithmeticError):
    """Training reached a loss or a parameter that is not finite.

    Examples
    --------
    >>> hdm.DHMRegressor(optimizer="sgd", learning_rate=1e9).fit(X, y)
    Traceback (most recent call last):
    hdm.errors.DivergenceError: training diverged in epoch ...; try a learning_rate below 1e+09
    """


class CollapseWarning(UserWarning):
    """A trained tree sends its samples to too few leaves.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("ignore", hdm.CollapseWarning)  # where few leaves are what you want
    """


class DataWarning(UserWarning):
    """Something in the data was guessed, filled in or left out.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("error", hdm.DataWarning)  # to refuse such data
    """


def check_whole(name: str, value: object, low: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < low:
        raise ValueError(f"{name} must be a whole number, {low} or more; got {value!r}")
    return int(value)


def check_sizes(name: str, sizes: object, least: int) -> None:
    if not isinstance(sizes, list | tuple) or len(sizes) < least:
        raise ValueError(f"{name} must be a list of layer sizes, such as (64, 16); got {sizes!r}")
    for size in sizes:
        check_whole(f"each of {name}", size, 1)


def check_real(name: str, value: object, low: float, high: float = math.inf, ends: str = "[)") -> float:
    """Check that `value` lies in an interval, whose `ends` are written as in mathematics."""
    number = float(value) if isinstance(value, (float, Real)) and not isinstance(value, bool) else math.nan
    if not (low < number < high or (number, ends[0]) == (low, "[") or (number, ends[1]) == (high, "]")):
        raise ValueError(f"{name} must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}; got {value!r}")
    return number


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def check_memory(subject: str, size: int) -> None:
    """Refuse something that needs `size` bytes, if this computer has fewer."""
    total = psutil.virtual_memory().total
    if size > total:
        needed = f"{size / 2**30:,.1f} GiB" if size < 2**60 else "over a billion GiB"
        raise ArchitectureError(
            f"{subject} needs {needed} of memory, and this computer has {total / 2**30:,.1f} GiB; "
            "use a lower depth, fewer trees or smaller layers"
        )
