"""The two problems as Gymnasium environments, single and vector."""

from mtgym.envs.shells import SingleShell, VectorShell
from mtgym.problems.frozen import FrozenRules
from mtgym.problems.shortlist import ShortlistRules
from mtgym.problems.simultaneous import SimultaneousRules


class _Single(SingleShell):
    _rules: FrozenRules

    def get_action_meanings(self) -> list[str]:
        """Return a name for each action: `read` and `write`, or the shortlist's present tokens."""
        return self._rules.meanings(0)


class SimultaneousEnv(_Single):
    """The environment `mtgym/Simultaneous-v0`: translate a source while it arrives word by word.

    Action 0 reads a word, and 1 lets a frozen model write one. The last step pays the sentence's
    reward minus `lag_weight` times its DAL. Every `info` has `read` and `written`, in words, and
    the last also `hypothesis`, `delays` and `statistics`.

    Args:
        task: A name or a folder. By default that of `init`, or else `tatoeba`.
        **options: `init`, the frozen model, from `mle --decoder-class left-to-right`; `lag_weight`,
            by default 0.08; and `pair`, `split`, `reward`, `shaping`, `bleu_tokenize`, `meter` and
            `show_references`, as for `mtgym.envs.TranslationEnv`.
    """

    _rules_class = SimultaneousRules


class SimultaneousVectorEnv(VectorShell):
    """Runs B episodes of `SimultaneousEnv` at once, as a native vector environment."""

    _rules_class = SimultaneousRules


class ShortlistEnv(_Single):
    """The environment `mtgym/Shortlist-v0`: action i writes a frozen model's i-th likeliest token.

    The agent sees the candidates through the log-linear features. Always taking action 0 is greedy
    decoding.

    Args:
        task: A name or a folder. By default that of `init`, or else `tatoeba`.
        **options: `init`, the frozen model, by default the task's shipped warm start; `k`, the
            number of candidates, by default 4; and `pair`, `split`, `reward`, `shaping`,
            `bleu_tokenize`, `meter` and `show_references`, as for `mtgym.envs.TranslationEnv`.
    """

    _rules_class = ShortlistRules


class ShortlistVectorEnv(VectorShell):
    """Runs B episodes of `ShortlistEnv` at once, as a native vector environment."""

    _rules_class = ShortlistRules
