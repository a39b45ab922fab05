"""Two rewards of your own. Run this file to train on them, or name them on the command line:

mtgym train rloo --out run --reward "chrf + 0.5*examples/custom_reward.py:keeps_questions"
"""

import argparse
import tempfile

from mtgym.rewards import batched
from mtgym.training import RunSettings, train


def keeps_questions(source: str, hypothesis: str, references: list[str]) -> float:
    """1 if a question stays a question, and a statement a statement."""
    return float(source.endswith("?") == hypothesis.endswith("?"))


@batched
def word_overlap(
    sources: list[str], hypotheses: list[str], references: list[list[str]]
) -> list[float]:
    """Called once for a whole rollout. A neural metric would run its model here."""
    return [
        max(jaccard(hypothesis, reference) for reference in each)
        for hypothesis, each in zip(hypotheses, references, strict=True)
    ]


def jaccard(first: str, second: str) -> float:
    a, b = set(first.lower().split()), set(second.lower().split())
    return len(a & b) / max(len(a | b), 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train on a sum of custom rewards.")
    parser.add_argument("--task", default="tatoeba")
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()

    reward = f'"{__file__}:word_overlap" + 0.2*"{__file__}:keeps_questions" - 0.5*repetition'
    settings = RunSettings(task=arguments.task, reward=reward, steps=arguments.steps, evaluations=2)
    with tempfile.TemporaryDirectory() as folder:
        for record in train("rloo", folder, settings).metrics():
            if "dev_bleu" in record:
                print(
                    f"step {record['steps']:4}  dev BLEU {record['dev_bleu']:5.1f}  "
                    f"word overlap {record['dev_reward/word_overlap']:.3f}  "
                    f"questions kept {record['dev_reward/keeps_questions']:.3f}"
                )
