"""The hand-written C, and the two extension modules that `make generate` builds from it."""
