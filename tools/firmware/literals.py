"""Python values as C literals."""

from collections.abc import Sequence

_VALUES_PER_LINE = 20


def format_c_array(values: Sequence[int]) -> str:
    """Return the indented lines of an array initializer, without its braces."""
    lines = (values[i : i + _VALUES_PER_LINE] for i in range(0, len(values), _VALUES_PER_LINE))
    return ",\n".join("    " + ",".join(map(str, line)) for line in lines)


def format_c_string(text: str) -> str:
    """Return an ASCII string literal of `text` in UTF-8. "?" is escaped to prevent trigraphs."""
    characters = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return f'"{"".join(characters)}"'
