"""Renders one static page that runs a blob in the decoder, compiled to WebAssembly."""

import base64
import hashlib
import html
import json
import tempfile
from pathlib import Path
from string import Template

from dmhmm.decoder import Recognizer
from dmhmm.formats.blob.intents import unpack_intent_names
from dmhmm.tools.firmware.command_list import list_commands
from dmhmm.tools.firmware.image import get_object_code
from dmhmm.tools.firmware.interface import C_FUNCTIONS
from dmhmm.tools.firmware.targets import DATA_DIRECTORY, TARGETS, run_zig

_PAGE_DIRECTORY = DATA_DIRECTORY / "wasm"
_SCRIPTS = ("decoder.js", "resampler.js", "page.js")


def render_page(data: bytes, name: str) -> bytes:
    """Return `index.html` for the blob `data`, titled `name`. It requests no other file."""
    recognizer = Recognizer(data, expand=False)
    search = recognizer.blob.search
    names = unpack_intent_names(search.intent_table)
    commands = list_commands(recognizer)
    application = {
        "module": _encode_base64(_link_module()),
        "blob": _encode_base64(data),
        "wakeWords": search.wake_words,
        "intents": names.intents,
        "slots": list(zip(names.slots, names.scales, strict=True)),
        "listedValues": names.values,
        "commandListKind": commands.kind,
        "commands": commands.entries,
    }
    sources = {file: (_PAGE_DIRECTORY / file).read_text("utf-8") for file in _SCRIPTS}
    digests = (hashlib.sha256(source.encode()).digest() for source in sources.values())
    page = Template((_PAGE_DIRECTORY / "index.html").read_text("utf-8")).substitute(
        title=html.escape(name),
        style=(_PAGE_DIRECTORY / "page.css").read_text("utf-8"),
        # Without "<", no phrase can close the element or open a comment in it.
        application=json.dumps(application, separators=(",", ":")).replace("<", "\\u003c"),
        script_hashes=" ".join(f"'sha256-{_encode_base64(digest)}'" for digest in digests),
        scripts="\n".join(f'<script id="{file}">{text}</script>' for file, text in sources.items()),
    )
    return page.encode(errors="replace")


def _link_module() -> bytes:
    """Return a module with no imports that exports `dmhmm.h`, `memory` and `__heap_base`."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "dmhmm.o").write_bytes(get_object_code(C_FUNCTIONS, TARGETS["wasm32"]))
        flags = ["--no-entry", "--stack-first", "--strip-all"]
        flags += [f"--export={symbol}" for symbol in (*C_FUNCTIONS, "__heap_base")]
        run_zig(directory, "wasm-ld", *flags, "dmhmm.o", "-o", "dmhmm.wasm")
        return (directory / "dmhmm.wasm").read_bytes()


def _encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
