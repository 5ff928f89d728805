"""The sizes of held-out splits, for facts and questions alike."""

HELD_OUT_SHARE = 0.1
HELD_OUT_AT_MOST = 10_000
FEW = 20
"""The scores of a smaller split mean little."""
