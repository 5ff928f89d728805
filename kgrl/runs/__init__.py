"""Configuration, fitting, resuming and loading."""
