"""The work itself. It imports no generated bindings, so any Python can test it."""


def greeting(name: str) -> str:
    return f"Hello, {name}!"


def count_in_file(path: str) -> int:
    with open(path, encoding="utf-8") as file:
        return sum(len(line.split()) for line in file)
