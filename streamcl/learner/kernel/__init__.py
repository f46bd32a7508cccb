"""The compiled path: dense networks under the closed-form rules, one sample at a time."""
