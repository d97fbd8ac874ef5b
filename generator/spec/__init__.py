"""YAML in, a checked and frozen model out."""
