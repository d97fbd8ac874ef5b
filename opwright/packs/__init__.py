"""Users' own ops: loading specs at run time, and building them into wheels."""
