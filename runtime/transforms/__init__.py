"""What makes one computation of another: gradients and tracing."""
