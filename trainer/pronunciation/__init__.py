"""Word pronunciations: lexicon lookup and grapheme-to-phoneme conversion."""
