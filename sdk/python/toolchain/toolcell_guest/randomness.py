"""Makes each generator that drew its own seed in the build draw another in each call.

Every call starts from the memory that the build leaves, so it would otherwise give the same numbers in each.
"""

import random
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def reseeded_in_each_call() -> Iterator[None]:
    self_seeded: weakref.WeakValueDictionary[int, random.Random] = weakref.WeakValueDictionary()
    plain_seed, plain_setstate, module_seed = random.Random.seed, random.Random.setstate, random.seed

    def noting_seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        plain_seed(self, a, version)
        if a is None:
            self_seeded[id(self)] = self
        else:
            self_seeded.pop(id(self), None)

    def noting_setstate(self: random.Random, state: tuple[Any, ...]) -> None:
        plain_setstate(self, state)
        self_seeded.pop(id(self), None)

    def seed_all() -> None:
        """Stands in for `random.seed`, which componentize-py calls as each instance starts."""
        random.seed = module_seed
        module_seed()
        for generator in self_seeded.values():
            plain_seed(generator)

    # A type checker lets nothing replace a method, except through a value whose type it does not know.
    patched: Any = random
    patched.Random.seed, patched.Random.setstate = noting_seed, noting_setstate
    yield
    patched.Random.seed, patched.Random.setstate, patched.seed = plain_seed, plain_setstate, seed_all
