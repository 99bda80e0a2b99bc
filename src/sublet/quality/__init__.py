"""Whether a server is still right: its token probabilities, set against a trusted one's.

See docs/how-to/find-the-fastest.md.
"""
