"""The best that a researcher could assemble today without fixjax. Nothing here imports JAX."""
