"""Quantities as people read them. Sizes are decimal: GB is 1e9."""


def duration(us: float) -> str:
    if abs(us) >= 1e7:
        return f"{us / 1e6:.2f} s"
    if abs(us) >= 1e4:
        return f"{us / 1e3:.2f} ms"
    return f"{us:.2f} us" if abs(us) < 100 else f"{us:.1f} us"


def size(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(count) >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} B"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
