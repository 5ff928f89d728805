"""The `kgrl` command. It holds no logic of its own, and imports kgrl's heavy parts only to run a verb."""
