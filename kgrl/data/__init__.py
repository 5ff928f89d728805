"""Readers, splits, negatives and data modules."""
