"""Debate dynamics (R2D2): Hildebrandt et al., "Reasoning on Knowledge Graphs with Debate Dynamics", AAAI 2020."""
