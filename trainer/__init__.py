"""All that is offline: estimation, tying, clustering, graphs and export."""

import os
import sys
from pathlib import Path


def _configure_numba_cache() -> None:
    """Move Numba's cache out of a read-only install, where `cache=True` can fail at import."""
    if os.environ.get("NUMBA_CACHE_DIR") or os.access(Path(__file__).parent, os.W_OK):
        return
    from dmhmm.formats.files import get_cache_directory

    os.environ["NUMBA_CACHE_DIR"] = str(get_cache_directory(writable=True).absolute() / "numba")
    if numba := sys.modules.get("numba"):  # it reads the environment when it is imported
        numba.config.reload_config()


_configure_numba_cache()
