"""What an answer is made of, and how it is shown."""

from kgrl.evidence.records import Answer, Completion, Evidence, Fact, Rule, Step, Unanswered, Verdict

__all__ = ["Answer", "Completion", "Evidence", "Fact", "Rule", "Step", "Unanswered", "Verdict"]
