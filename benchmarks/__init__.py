"""Times opwright against its peers: `python -m benchmarks [filter ...]`."""
