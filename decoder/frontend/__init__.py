"""Integer front end: samples to one leaf per subvector, streaming (`stream`) or in `batch`."""
