import tempfile
import unittest
from pathlib import Path

import words


class WordsTest(unittest.TestCase):
    def test_greets_by_name(self):
        self.assertEqual(words.greeting("world"), "Hello, world!")

    def test_counts_across_lines(self):
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "note.txt")
            path.write_text("one two\nthree\n", encoding="utf-8")
            self.assertEqual(words.count_in_file(str(path)), 3)
