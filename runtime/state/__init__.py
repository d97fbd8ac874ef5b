"""What outlives a step: collections, variables and checkpoints."""
