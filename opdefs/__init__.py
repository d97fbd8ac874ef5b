"""The built-in ops. The Python that a spec names lies beside it: bodies, shape rules and gradients."""
