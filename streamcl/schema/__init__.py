"""What a model is told: its options, and the features, labels and tasks that it knows."""
