"""The reward of a debate."""

from torch import Tensor

from kgrl.extend.rewards import Episodes, RewardShaper
from kgrl_plugins.rewards import JudgeOptions


class JudgeReward(RewardShaper):
    """+t_n for an argument in favour and -t_n for one against, whatever the truth."""

    needs = ("judge_score",)
    options: JudgeOptions

    def forward(self, episodes: Episodes) -> Tensor:
        assert episodes.judge_score is not None
        score = episodes.judge_score.sigmoid() if self.options.squash else episodes.judge_score
        return episodes.at_last_step(episodes.stance * score)
