"""What runs ops: the core, the native drivers, and the layers above the generated ops."""

if __name__ != "opwright.runtime":
    # A second import path would give a second copy of every class.
    raise ImportError("import this package as 'opwright.runtime', not 'runtime'")
