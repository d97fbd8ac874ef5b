"""One module per kind of output. Each decides what a template then lays out."""
