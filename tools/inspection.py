"""Dimensions, sizes and settings of a blob or a model, under the keys of `inspect --json`."""

from pathlib import Path
from typing import Any

from dmhmm.decoder import Recognizer, read_blob
from dmhmm.formats.blob import section_sizes
from dmhmm.formats.blob.intents import unpack_intent_names
from dmhmm.formats.errors import InputError
from dmhmm.trainer.bundled import BUNDLED_MODELS

_HDF5_SIGNATURE = b"\x89HDF"


def describe(
    source: str | Path, *, target: str | None = None, clock_mhz: float | None = None
) -> dict[str, Any]:
    """Describe a blob, a bundled model or a model file, which is detected by its signature.

    With a `target`, add a blob's estimated cycles, minimum clock rate and ring buffer size.
    """
    if target is None and clock_mhz is not None:
        raise InputError("a clock rate needs a target: add --target, such as --target cortex-m0")
    is_model = str(source) in BUNDLED_MODELS or _is_hdf5(Path(source))
    if target is None:
        return describe_model(source) if is_model else describe_blob(source)
    if is_model:
        raise InputError(f"{source}: is a model, but --target needs a blob; run `dmhmm export`")
    from dmhmm.tools.firmware import estimate_requirements

    data = read_blob(source)
    estimate = estimate_requirements(data, target, clock_mhz=clock_mhz)
    return {**describe_blob(data), "target": target, **estimate.to_json_dict()}


def describe_blob(source: str | Path | bytes) -> dict[str, Any]:
    """Return a blob's bytes by section, the RAM of its arena, its shape and its settings."""
    data = read_blob(source)
    recognizer = Recognizer(data, expand=False)
    acoustics, search = recognizer.blob.acoustics, recognizer.blob.search
    return {
        "kind": "blob",
        "blob_bytes": len(data),
        "sections": section_sizes(data),
        "arena_bytes": recognizer.arena_bytes,
        "sample_rate": recognizer.sample_rate,
        "frame_seconds": recognizer.frame_seconds,
        "layer_units": recognizer.blob.front_end.layers[2:-4:4].tolist(),
        "states": len(acoustics.genones),
        "genones": acoustics.genone_count,
        "components": acoustics.weights.shape[1],
        "subvectors": len(acoustics.tables),
        "table_rows": sum(table.shape[1] for table in acoustics.tables),
        "table_columns": sum(len(table) for table in acoustics.tables),
        "garbage_phones": len(search.garbage),
        "graph_cells": len(search.graph),
        "words": len({symbol.word for symbol in search.symbols}),
        "slots": sorted({name for symbol in search.symbols for name in symbol.slots}),
        "wake_words": list(search.wake_words),
        "intents": list(unpack_intent_names(search.intent_table).intents),
        "settings": recognizer.settings,
    }


def describe_model(source: str | Path) -> dict[str, Any]:
    """Return a model's shape and settings."""
    from dmhmm.trainer.store import load_model  # slow to import, and a blob does not need it

    model = load_model(source)
    genones, components, dimensions = model.gaussians.means.shape
    tables = model.discrete.tables if model.discrete else ()
    search = (model.discrete or model.gaussians).search
    return {
        "kind": "model",
        "sample_rate": model.analysis.sample_rate,
        "frame_seconds": model.analysis.frame_seconds,
        "layer_units": [len(layer.bias) for layer in model.transform.layers or ()],
        "dimensions": dimensions,
        "phones": list(model.phones),
        "lexicon_words": len(model.lexicon),
        "spelling": model.spelling,
        "states": len(model.genones),
        "genones": genones,
        "components": components,
        "subvectors": len(tables),
        "table_rows": sum(len(table.log_probs) for table in tables),
        "table_columns": sum(table.log_probs.shape[1] for table in tables),
        "settings": {
            "language_weight": search.language_weight,
            "word_penalty": search.word_penalty,
            "beam": search.beam,
            "max_active": search.max_active,
            "garbage_penalty": search.garbage_penalty,
            "min_confidence": search.min_confidence,
        },
    }


def _is_hdf5(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE
