"""What outlives a step. Each of these imports only those before it:

`records`, `kinds` and `keys`; `variables`; `saving`; and `collections`, which users see.
"""
