"""From YAML specs to text: load, check, lower to IR, differentiate, render, write."""

if __name__ != "opwright.generator":
    # A second import path would give a second copy of every class.
    raise ImportError("import this package as 'opwright.generator', not 'generator'")
