from dmhmm.trainer.pronunciation.dictionary import read_cmudict_entries


def test_read_cmudict_entries_selects_the_same_entries_as_a_full_read():
    everything = read_cmudict_entries()
    words = {*list(everything)[::37], "a", "dog", "dog's", "a.m.", "corp"}
    selected = read_cmudict_entries({*words, "zorbix", ""})
    assert {word: selected[word] for word in words} == {word: everything[word] for word in words}
    assert {word.rstrip(".") for word in selected} == {word.rstrip(".") for word in words}
    assert selected["a"] == (("AH",), ("EY",))
