"""The Python functions that built-in specs name: bodies, shape rules and gradients."""
