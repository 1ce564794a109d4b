"""Numbers in sentences."""


def counted(number: int, noun: str) -> str:
    """For example "1 core" and "1,200 episodes"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
