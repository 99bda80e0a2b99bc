"""How long the node is lent, and the timer that gives it back."""
