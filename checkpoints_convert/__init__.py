"""Scripts that convert checkpoints and compare the backbones with PyTorch."""
