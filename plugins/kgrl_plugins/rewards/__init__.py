"""The built-in reward shapers."""

from kgrl.extend import Options, Plugin, hookimpl


class JudgeOptions(Options):
    squash: bool = False
    """Pay the judge's probability, as R2D2's code does, and not its log-odds, as the paper does."""


@hookimpl
def kgrl_rewards() -> list[Plugin]:
    summary = "The judge's score of an argument: its gain to one side, and its loss to the other."
    return [Plugin("judge", summary, "kgrl_plugins.rewards.judge:JudgeReward", JudgeOptions)]
