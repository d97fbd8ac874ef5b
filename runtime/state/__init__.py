"""What outlives a step. Each of these imports only those before it:

`integers`, `records`, `kinds`, `keys` and `remainders`; `variables`; `saving`; `collections`, which
users see; and `saving.graph_import`, which must know every key.
"""
