"""`mtgym inspect`."""

from dataclasses import asdict, dataclass

from tyro.conf import Positional

from mtgym.checks.inspection import inspect_episode
from mtgym.cli import parse, print_json, print_table
from mtgym.data import printable


@dataclass(frozen=True)
class Options:
    """Translate one sentence with a run's last checkpoint, and show it token by token.

    Each row has the token's probability, its reward, the state's value if the method estimates one,
    and the likeliest other tokens. For a run with --env the rows are actions, and what the
    environment renders comes last.
    """

    run: Positional[str]
    """The model: a run folder, a checkpoint file, or one of the bundled models pretrained and
    pretrained-full."""
    index: int = 0
    """The position of the sentence in the split, counted from 0."""
    split: str = "dev"
    """The split to take the sentence from."""
    top: int = 3
    """How many alternative tokens to show at each step."""
    seed: int | None = None
    """Sample the translation with this seed, at temperature 1. By default decoding is greedy."""
    reward: str | None = None
    """The reward to show, written as for `mtgym train`. By default the run's own, but one that
    names a Python file is used only if you give it again here."""
    shaping: str | None = None
    """The reward shaping to show, written as for `mtgym train`. By default the run's own, but one
    that names a Python file is used only if you give it again here."""
    env: str | None = None
    """The environment as FILE.py:FUNCTION, if the run used one of your own."""
    method: str | None = None
    """The method's class as FILE.py:CLASS, if the run used a method of your own. It is needed to
    show that method's value estimates."""
    decoder_class: str | None = None
    """The model's class as FILE.py:CLASS, if the run used a decoder class of your own."""
    json: bool = False
    """Print the result as one JSON object."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "inspect", arguments)
    episode = inspect_episode(
        options.run,
        index=options.index,
        split=options.split,
        top=options.top,
        seed=options.seed,
        method_file=options.method,
        reward=options.reward,
        shaping=options.shaping,
        env=options.env,
        decoder_class=options.decoder_class,
    )
    if options.json:
        print_json(asdict(episode))
        return
    print(printable(f"source:     {episode.source}"))
    print(printable(f"hypothesis: {episode.hypothesis}"))
    for reference in episode.references:
        print(printable(f"reference:  {reference}"))
    print(f"score:      {episode.score:.3f}")
    rows = [
        [
            step.token,
            f"{step.probability:.3f}",
            f"{step.reward:+.3f}",
            "-" if step.value is None else f"{step.value:.3f}",
            "  ".join(f"{token} {probability:.3f}" for token, probability in step.alternatives),
        ]
        for step in episode.steps
    ]
    print_table(["action", "probability", "reward", "value", "alternatives"], rows)
    print(episode.frame or "", end="")
