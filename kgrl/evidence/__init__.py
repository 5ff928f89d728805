"""What an answer is made of, and how it is shown."""

from kgrl.evidence.records import (
    Answer,
    Completion,
    ConceptPair,
    Decision,
    Evidence,
    Fact,
    RatedChoice,
    Reasons,
    Reply,
    Rule,
    Step,
    Topic,
    Unanswered,
    UnansweredQuestion,
    Verdict,
)

__all__ = [
    "Answer",
    "Completion",
    "ConceptPair",
    "Decision",
    "Evidence",
    "Fact",
    "RatedChoice",
    "Reasons",
    "Reply",
    "Rule",
    "Step",
    "Topic",
    "Unanswered",
    "UnansweredQuestion",
    "Verdict",
]
