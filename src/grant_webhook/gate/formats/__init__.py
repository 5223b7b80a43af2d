"""Parses and redacts request bodies. `document` loads the module of a format when it meets such a body."""
