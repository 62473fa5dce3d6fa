from app import count_words, greet


def test_greets_by_name():
    assert greet("world") == "Hello, world!"


def test_counts_across_lines(tmp_path):
    path = tmp_path / "note.txt"
    path.write_text("one two\nthree\n")
    assert count_words(path) == 3
