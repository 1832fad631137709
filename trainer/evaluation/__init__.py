"""Error rates, the validation task and forced alignment."""
