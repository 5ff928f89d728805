"""VRN: answers questions of several hops, and learns from questions and answers alone (Zhang et al. 2018)."""
