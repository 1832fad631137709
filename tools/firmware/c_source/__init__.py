"""Generates portable C99 from the kernels' syntax trees, with their names and comments."""

from pathlib import Path

from dmhmm.tools.firmware.c_source.program import TranslationUnit, translate_kernels
from dmhmm.tools.firmware.c_source.values import TranslationError
from dmhmm.tools.firmware.interface import C_FUNCTIONS

__all__ = ["TranslationError", "TranslationUnit", "generate_c_source", "translate_kernels"]

_HEADER_TEMPLATE = Path(__file__).parent.parent / "data" / "dmhmm.h"


def generate_c_source() -> dict[str, str]:
    """Return the text, by file name, of the C99 source that implements `dmhmm.h`."""
    header = _HEADER_TEMPLATE.name, _HEADER_TEMPLATE.read_text("utf-8")
    return {"dmhmm.c": translate_kernels(C_FUNCTIONS, header=header).text}
