"""Does paying on the way help? One agent, with no shaping, a potential and a careless bonus."""

import argparse
import tempfile

from mtgym.rewards import Step
from mtgym.training import RunSettings, load_method, train


def known_word(step: Step) -> float:
    """Pays for any word of a reference, however often it has been written already."""
    word = step.after.removeprefix(step.before).strip()
    return 0.3 * any(word in reference.split() for reference in step.references)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="tatoeba")
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()

    # A learned baseline works on each step's return. One that compares episode totals, such as
    # leave-one-out, would not notice a potential.
    agent = load_method("reinforce")(baseline="learned")
    shapings = {"none": None, "potential": "potential", "bonus": f'bonus("{__file__}:known_word")'}
    for name, shaping in shapings.items():
        settings = RunSettings(
            task=arguments.task, shaping=shaping, steps=arguments.steps, evaluations=1
        )
        with tempfile.TemporaryDirectory() as folder:
            first, *_, last = train(agent, folder, settings).metrics()
        print(
            f"{name:<10} dev BLEU {first['dev_bleu']:.1f} to {last['dev_bleu']:.1f}  "
            f"length ratio {last['dev_length_ratio']:.2f}  "
            f"reward {last['score']:.3f}  paid {last['reward']:.3f}"
        )
