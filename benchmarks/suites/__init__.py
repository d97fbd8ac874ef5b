"""One module per suite. Each has `CASES`, and a marked table in docs/performance.md."""
