"""The math of an op as a typed expression graph. It imports nothing else of opwright."""
