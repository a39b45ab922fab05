"""`mtgym inspect`."""

from dataclasses import asdict, dataclass

from tyro.conf import Positional

from mtgym.checks.inspection import inspect_episode
from mtgym.cli import parse, print_json, print_table
from mtgym.data import printable


@dataclass(frozen=True)
class Options:
    """Show one episode of a run's last checkpoint: probability, reward, value, alternatives."""

    run: Positional[str]
    """A run folder, a checkpoint file, pretrained or pretrained-full."""
    index: int = 0
    """The sentence."""
    split: str = "dev"
    """The split it is in."""
    top: int = 3
    """Alternatives to show for each word."""
    seed: int | None = None
    """Sample the episode with this seed. It is greedy without it."""
    reward: str | None = None
    """By default the run's own."""
    shaping: str | None = None
    """By default the run's own."""
    method: str | None = None
    """The FILE.py:CLASS that the run was trained with, to see its values."""
    decoder_class: str | None = None
    """FILE.py:CLASS, if the run's decoder is one of your own."""
    json: bool = False
    """Print one JSON object."""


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
    print_table(["word", "probability", "reward", "value", "alternatives"], rows)
