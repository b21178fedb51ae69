"""What an option or an argument must be, and the error if it is not."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from viewfold.errors import InputError

Rule = tuple[Callable[[Any], bool], str]
"""A test of an option's value, and the words for what passes it."""

COUNT: Rule = (lambda v: isinstance(v, Integral) and int(v) > 0, "a whole number above zero")
POSITIVE: Rule = (lambda v: isinstance(v, Real) and 0 < float(v) < np.inf, "a number above zero")
WEIGHT: Rule = (lambda v: isinstance(v, Real) and 0 <= float(v) < np.inf, "a number, zero or more")
SHARE: Rule = (lambda v: isinstance(v, Real) and 0 <= float(v) < 1, "a number from 0 up to, but not, 1")
COVERAGE: Rule = (lambda v: isinstance(v, Real) and 0 < float(v) < 1, "a number between 0 and 1, such as 0.9")
SIZES: Rule = (lambda v: isinstance(v, tuple | list) and all(map(COUNT[0], v)), "a tuple of layer widths")
FLAG: Rule = (lambda v: isinstance(v, Integral | np.bool_), "True or False")
SEED: Rule = (
    lambda v: (
        isinstance(v, np.random.Generator | np.random.RandomState | None)
        or (isinstance(v, Integral) and int(v) >= 0)
    ),
    "None, a whole number from zero, or a NumPy generator",
)


def one_of(*choices: Any) -> Rule:
    """Make the rule that an option is one of `choices`."""
    return (lambda value: value in choices, " or ".join(map(repr, choices)))


def optional(rule: Rule, word: str | None = None) -> Rule:
    """Let a rule pass None, or a `word` such as ``"auto"``, too."""
    return (lambda value: value == word or rule[0](value), f"{rule[1]}, or {word!r}")


def check(name: str, value: Any, rule: Rule) -> None:
    """Refuse a value that does not pass a rule."""
    if not rule[0](value):
        raise InputError(f"{name} is {value!r}, but must be {rule[1]}.")
