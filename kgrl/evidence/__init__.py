"""What an answer is made of, and how it is shown."""

from kgrl.evidence.records import Evidence, Fact, Step, Unanswered, Verdict

__all__ = ["Evidence", "Fact", "Step", "Unanswered", "Verdict"]
