"""The built-in plugins. They register through the same hooks and entry points as any other."""
