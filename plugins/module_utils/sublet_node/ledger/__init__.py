"""The node's record of each change that a loan makes, and the one undo."""
