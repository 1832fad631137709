"""Training data: preparation, feature shards, units, augmentation and parallel passes."""
