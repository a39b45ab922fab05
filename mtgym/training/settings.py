"""The settings of a run that do not belong to its method."""

import math
from dataclasses import dataclass, field
from typing import Literal

from mtgym.envs.problem import PLAIN, Problem
from mtgym.errors import require
from mtgym.models import TransformerConfig
from mtgym.models.huggingface.opening import Opening

BUDGET_UNITS = ("steps", "episodes", "seconds")
MOST_THREADS = 1024


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """The settings of a run that any method shares: data, initial model, reward and budget.

    Each field is also a flag of `mtgym train`. Give at most one of `steps`, `episodes` and
    `seconds` as the budget.
    """

    task: str | None = None
    """The task: a name such as tatoeba, multi30k, tanaka, grammar or tiny, or a folder.

    By default that of `--init`, or else tatoeba.
    """
    pair: str | None = None
    """The translation direction, as in `de-en`."""
    split: str = "train"
    """The split to train on. `warmup` is every tenth source of `train`."""
    init: str | None = None
    """The model to start from: a run, a checkpoint, a bundled model, `hf:NAME` or `none`.

    `none` gives random weights. The default is the task's shipped warm start, or else `none`.
    """
    prefix: str | None = None
    """With `hf:NAME`: the text before each source. For T5 it follows from `--pair`."""
    languages: str | None = None
    """With `hf:NAME`: the model's own codes for the pair, as in `eng_Latn-deu_Latn`."""
    prompt: str | None = None
    """With `hf:NAME`: a template with `{source}`. By default a language model's chat template."""
    lora: int | None = None
    """With `hf:NAME`: train and save only a LoRA adapter of this rank."""
    dtype: Literal["float32", "bfloat16"] | None = None
    """With `--lora`: the type of the frozen weights, by default float32."""
    seed: int = 0
    """The random seed. The same seed gives the same run, unless the budget is in seconds."""
    steps: int | None = None
    """A budget in updates."""
    episodes: int | None = None
    """A budget in target sequences scored or trained on. Each method has a default."""
    seconds: float | None = None
    """A budget in CPU seconds of training, without evaluation."""
    strict_budget: bool = False
    """Count episodes as a benchmark does: never pass the budget, and let repeats go free.

    The update that would pass it is dropped. A translation that the run has paid for costs nothing
    again, unless the run has an `--env`, a wrapper, a shaping other than `potential`, or a reward
    that is random, has a history or is your own code. A run also ends once it has played twice its
    budget.
    """
    reward: str = "bleu"
    """The reward: a name, a weighted sum such as `bleu - 0.1*repetition`, or `FILE.py:FUNCTION`."""
    shaping: str | None = None
    """Reward shaping: `potential`, `potential(REWARD)`, `bonus(FILE.py:FUNCTION)` or a sum."""
    env: str | None = None
    """Another problem than plain translation: a Gymnasium id, or `FILE.py:FUNCTION`.

    The policy is then a small network on the environment's observation.
    """
    env_option: tuple[str, ...] = ()
    """With `--env`: an argument to pass to it, as in `lag_weight=0.08`. Repeat it for more."""
    wrapper: tuple[str, ...] = ()
    """A `FILE.py:FUNCTION` that wraps the vector environment. Repeat the flag for more."""
    log: str | None = None
    """Train on this JSON Lines or CSV file of ratings or preferences, and call no reward."""
    columns: str | None = None
    """With `--log`: the columns to take where several could be meant, as in `translation=mt`."""
    shuffle_rewards: bool = False
    """Pay each episode another's reward, or shuffle the ratings or the pairs' sides of `--log`.

    This is a control experiment: a gain that remains does not come from the reward's signal.
    """
    max_length: int | None = None
    """The most tokens in an episode, the end token included.

    By default the cap of `--init` or of the task, or else twice the source's tokens plus 10.
    """
    tokenizer: str | None = None
    """With random weights: `words` or `subwords`, optionally sized as in `subwords:8000`."""
    model: TransformerConfig = field(default_factory=TransformerConfig)
    """With random weights: the shape of the Transformer."""
    decoder_class: str | None = None
    """`FILE.py:CLASS` of your own decoder, to load `--init` or to create with `--init none`."""
    metric: tuple[str, ...] = ()
    """A further metric to log on dev, such as `chrf++` or `FILE.py:NAME`. Repeat it for more."""
    select_by: str | None = None
    """The metric that chooses the best checkpoint on dev, or `reward` for the run's reward.

    By default `bleu`, and with `--env` `reward`, which counts what else the environment pays for.
    """
    evaluations: int = 10
    """How many times to score dev and save checkpoints, spread evenly over the budget."""
    bleu_tokenize: str | None = None
    """sacreBLEU's tokenizer for rewards and scores.

    By default that of `--init`, or else the target language's: `zh`, `ja-mecab`, `ko-mecab`, and
    `13a` for all others.
    """
    device: Literal["cpu", "cuda"] = "cpu"
    """Where the model runs."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """The type of the decoder's matrix products in training.

    Weights, losses and evaluation on dev stay in float32.
    """
    threads: int = 1
    """The number of torch threads. More than one is much slower if the machine is busy."""
    tensorboard: bool = False
    """Also log to the run's `tensorboard` folder. It needs the `tensorboard` extra."""

    def __post_init__(self) -> None:
        given = [unit for unit in BUDGET_UNITS if getattr(self, unit) is not None]
        require(len(given) <= 1, f"Give one budget, not {' and '.join(given)}.")
        for name in (*given, "evaluations", "threads"):
            value = getattr(self, name)
            require(0 < value < math.inf, f"{name} must be positive, got {value}.")
            require(value <= 1e300, f"{name} is too large.")
        require(self.seed >= 0, f"seed must not be negative, got {self.seed}.")
        require(self.threads <= MOST_THREADS, f"threads must be at most {MOST_THREADS:,}.")
        require(
            self.precision in ("float32", "bfloat16"),
            f"precision must be float32 or bfloat16, got {self.precision!r}.",
        )
        for name in ("metric", "wrapper", "env_option"):
            value = getattr(self, name)
            object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))
        for name, value in vars(self).items():
            require("\0" not in str(value), f"{name} holds a NUL character.")
        if self.env == PLAIN and not self.env_option:
            object.__setattr__(self, "env", None)
        require(not (self.log and self.problem.env), "A run on --log plays in no --env.")
        require(
            not self.env or self.precision == "float32",
            "With --env the policy is a small network in float32, and takes no --precision.",
        )
        require(bool(self.log) or not self.columns, "--columns names the columns of a --log.")
        require(
            not (self.shuffle_rewards and self.shaping),
            "--shuffle-rewards cannot be combined with --shaping, which would still pay each word "
            "what it earned.",
        )
        require(
            not self.log or not (self.shaping or self.wrapper or self.split.lower() != "train"),
            "A run on --log plays no episode, so it takes no --shaping, --wrapper or --split.",
        )
        object.__setattr__(self, "prompt", self.opening.prompt)  # with its line breaks
        self.opening.require_trainable()

    @property
    def opening(self) -> Opening:
        """Internal: the settings that apply only to `hf:NAME`."""
        return Opening(self.prefix, self.languages, self.prompt, self.lora, self.dtype)

    @property
    def problem(self) -> Problem:
        """Internal: the settings that name the environment."""
        return Problem(self.env, self.env_option, self.wrapper)

    @property
    def chooser(self) -> str:
        """Internal: `select_by`, or else its default."""
        return self.select_by or ("reward" if self.env else "bleu")

    @property
    def passes_reward(self) -> bool:
        """Internal: whether the environment is given this reward. A user's may have its own."""
        return self.reward != "bleu" or self.problem.takes_reward()

    @property
    def budget(self) -> tuple[str, float] | None:
        """The budget as `(unit, amount)`, such as `("steps", 100)`, or None if none was given."""
        amounts = ((unit, getattr(self, unit)) for unit in BUDGET_UNITS)
        return next(((unit, amount) for unit, amount in amounts if amount is not None), None)
