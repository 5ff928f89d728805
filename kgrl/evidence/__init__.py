"""What an answer is made of, and how it is shown."""

from kgrl.evidence.answers import Answers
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
    Suspect,
    Topic,
    Unanswered,
    UnansweredQuestion,
    Verdict,
)

__all__ = [
    "Answer",
    "Answers",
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
    "Suspect",
    "Topic",
    "Unanswered",
    "UnansweredQuestion",
    "Verdict",
]
