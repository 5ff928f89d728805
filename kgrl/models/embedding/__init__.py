"""Trains a graph encoder alone: a baseline, and the first stage of the models that need one."""
