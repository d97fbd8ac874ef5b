"""From C to shared libraries, and the cache of all that is built.

Wheels are built with this package, so it needs only the standard library, cffi and NumPy, and
knows the runtime by its paths alone. A cached pack imports only `cache`, `files` and `toolchain`.
"""
