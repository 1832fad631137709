"""Training of the streaming feature network. `mixing`, `module` and `training` need PyTorch."""
