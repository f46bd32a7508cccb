"""How well a model does now, and how much it has forgotten. Nothing here does I/O."""
