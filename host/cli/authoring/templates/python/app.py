from toolcell import ReadPath, tool


@tool
def greet(name: str) -> str:
    """Greet someone by name."""
    return f"Hello, {name}!"


@tool
def count_words(path: ReadPath) -> int:
    """Count the words in a text file.

    Args:
        path: The file. The call can read this one, and no other.
    """
    return len(path.read_text(encoding="utf-8").split())
