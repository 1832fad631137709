"""Builds the decoder for a board, and profiles it on an emulated processor."""

from dmhmm.tools.firmware.emulation import Emulation, emulate, estimate_requirements
from dmhmm.tools.firmware.package import build_firmware
from dmhmm.tools.firmware.targets import TARGETS

__all__ = ["TARGETS", "Emulation", "build_firmware", "emulate", "estimate_requirements"]
