"""The parts of `python -m benchmarks.english_accuracy`."""
