"""One module per suite. Each has `CASES` or `table()`, and a marked place in docs/performance.md."""
