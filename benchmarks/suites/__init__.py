"""One module per suite. Each has `CASES` or `table()`, and a marked table in docs/performance.md."""
