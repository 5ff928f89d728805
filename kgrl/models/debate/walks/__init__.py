"""The paper's game: an argument is a walk from the head, chosen one edge at a time."""
