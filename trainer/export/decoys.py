"""Decoys: the opposites of a command's words, which compete with them in the search.

The phone loop is too coarse to tell "stop" from "start", but their own states are not.
"""

from collections import defaultdict
from itertools import permutations

from dmhmm.formats.lexicon import Lexicon
from dmhmm.trainer.model import Model
from dmhmm.trainer.pronunciation.dictionary import read_cmudict_entries

#: English words that fit the same commands, sound alike, and mean otherwise.
_CONTRASTS = """
    on off; up down; start stop; open close; left right; more less; high low; higher lower;
    raise lower; warmer cooler; hotter colder; heat cool; faster slower; louder quieter;
    lighter darker; forward backward; forwards backwards; in out; inside outside;
    indoor outdoor; upstairs downstairs; upload download; import export; input output;
    include exclude; increase decrease; inflate deflate; ascend descend;
    accelerate decelerate; maximum minimum; maximize minimize; attach detach; push pull;
    accept reject; enable disable; activate deactivate; arm disarm; connect disconnect;
    engage disengage; charge discharge; lock unlock; mute unmute;
    load unload; block unblock; plug unplug; dock undock; do undo; fold unfold; latch unlatch;
    install uninstall; cover uncover; east west; north south; thirteen thirty; fourteen forty;
    fifteen fifty; sixteen sixty; seventeen seventy; eighteen eighty; nineteen ninety
"""
_PAIRS = [pair for group in _CONTRASTS.split(";") for pair in permutations(group.split())]


def find_decoys(model: Model, lexicon: Lexicon) -> Lexicon:
    """Return the pronunciations of the opposites of each word in `lexicon` that has any.

    Words are matched by sound, so that "13" has the decoy "thirty".
    """
    if model.spelling != "english":
        return {}
    entries, phones = read_cmudict_entries({word for word, _ in _PAIRS}), set(model.phones)
    for word, opposite in _PAIRS:
        if opposite == f"un{word}":  # the dictionary lacks some of these
            entries.setdefault(opposite, tuple(("AH", "N", *variant) for variant in entries[word]))
    opposites: dict[tuple[str, ...], list[tuple[str, ...]]] = defaultdict(list)
    for word, opposite in _PAIRS:
        for variant in entries[word]:
            opposites[variant] += filter(phones.issuperset, entries[opposite])
    decoys = {}
    for word, variants in lexicon.items():
        found = dict.fromkeys(decoy for variant in variants for decoy in opposites[variant])
        if distinct := tuple(decoy for decoy in found if decoy not in variants):
            decoys[word] = distinct
    return decoys
