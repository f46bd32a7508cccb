"""Images, and the frozen encoder that turns each into the features that a model learns from."""
