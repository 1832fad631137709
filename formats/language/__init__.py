"""Language models as weighted word acceptors: ARPA n-grams and JSGF grammars."""
