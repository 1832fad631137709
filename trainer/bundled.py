"""The names and paths of the bundled models. Importing this module loads no dependency."""

from pathlib import Path

ENGLISH = "english"
#: From the largest to the smallest.
BUNDLED_MODELS = {
    name: Path(__file__).parent / "data" / f"{name}.h5"
    for name in (ENGLISH, "english-medium", "english-small")
}
