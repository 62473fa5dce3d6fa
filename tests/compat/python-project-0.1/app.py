"""The tools that wit/world.wit exports."""

import wit_world
from componentize_py_types import Err

import words


class WitWorld(wit_world.WitWorld):
    def greet(self, name: str) -> str:
        return words.greeting(name)

    def count_words(self, path: str) -> int:
        try:
            return words.count_in_file(path)
        except (OSError, UnicodeError) as error:
            # Err becomes the result's error case. Any other exception is a crash.
            raise Err(str(error)) from error
