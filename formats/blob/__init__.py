"""The blob format: front end, acoustic tables and search graph in one file."""

from dmhmm.formats.blob.container import pack_blob, section_sizes, unpack_blob
from dmhmm.formats.blob.contents import AcousticTables, Blob, SearchNetwork

__all__ = ["AcousticTables", "Blob", "SearchNetwork", "pack_blob", "section_sizes", "unpack_blob"]
