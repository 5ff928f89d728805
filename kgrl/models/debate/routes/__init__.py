"""The default game: an argument is a route that reaches the tail or a rival for it, chosen whole."""
