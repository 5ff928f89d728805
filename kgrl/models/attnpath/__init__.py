"""AttnPath (Wang et al., EMNLP 2019): an agent finds paths between the ends of facts, and they become rules."""
