"""The built-in reward shapers."""

from pydantic import NonPositiveFloat, PositiveFloat

from kgrl.extend import Options, Plugin, hookimpl


class JudgeOptions(Options):
    squash: bool = False
    """Pay the judge's probability, as R2D2's code does, and not its log-odds, as the paper does."""


class EmbeddingOptions(Options):
    floor: NonPositiveFloat = -1.0
    """The least that is paid, so that no valid step fares worse than an invalid one."""


class NoveltyOptions(Options):
    power: PositiveFloat = 0.5
    """A path that was found n times before pays (n + 1) ** -power."""


@hookimpl
def kgrl_rewards() -> list[Plugin]:
    shapers = [
        ("judge", "judge:JudgeReward", JudgeOptions, "The judge's score of an argument, to one side's gain."),
        ("reach", "walks:Reach", Options, "1 for ending at the target."),
        ("efficiency", "walks:Efficiency", Options, "1 / length for ending at the target."),
        ("diversity", "variety:Diversity", Options, "Minus a path's mean cosine with those found so far."),
        ("novelty", "variety:Novelty", NoveltyOptions, "More for a path that has seldom reached its target before."),
        ("invalid", "walks:Invalid", Options, "-1 for trying a relation that the entity does not have."),
        ("embedding", "walks:Plausibility", EmbeddingOptions, "For a miss, an encoder's log-probability of its end."),
    ]
    return [Plugin(name, summary, f"{__name__}.{place}", options) for name, place, options, summary in shapers]
