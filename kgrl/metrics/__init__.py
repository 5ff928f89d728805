"""Metrics, built on torchmetrics."""
