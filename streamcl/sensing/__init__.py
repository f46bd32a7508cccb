"""What happens to raw readings before, or without, a label: windows, health and novelty."""
