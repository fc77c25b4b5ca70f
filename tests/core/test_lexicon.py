"""Each word list and pattern fits its own examples, and no more."""

import pytest

from headway._core import act_words, lexicon
from headway._core.call import words_of

ENTRIES = {
    name: each
    for name, each in (vars(lexicon) | vars(act_words)).items()
    if isinstance(each, lexicon.Pattern | lexicon.Words)
}


def fits(entry, example):
    if isinstance(entry, lexicon.Words):
        return not entry.isdisjoint(words_of(example))
    return entry.regex.search(example.encode() if isinstance(entry.source, bytes) else example) is not None


@pytest.mark.parametrize("entry", ENTRIES.values(), ids=ENTRIES)
def test_the_examples(entry):
    assert entry.fits and entry.but_not
    assert [example for example in entry.fits if not fits(entry, example)] == []
    assert [example for example in entry.but_not if fits(entry, example)] == []
