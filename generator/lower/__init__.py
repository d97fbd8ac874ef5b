"""From the expressions of a spec to the IR: kernels, conditions and gradients."""
