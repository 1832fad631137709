"""Training stages, `stage(model, data, **settings) -> model`, declared in `recipes.registry`."""
