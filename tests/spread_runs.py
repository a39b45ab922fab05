"""What `test_ranks.py` has each rank do. One launch serves all its tests, to import torch once."""

import atexit
import json
import os
import sys
import warnings
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import torch
from torch.nn import functional

from mtgym import MtgymError
from mtgym.cli.main import main
from mtgym.models import Sequences
from mtgym.search import sample
from mtgym.training import Method, load_method, train
from run_outcomes import TINY, interrupt_at

RANK = int(os.environ.get("RANK", 0))
# Without Adam and clipping, a gradient of the wrong scale shows in the weights. Two ranks share
# five sources unevenly.
PLAIN = {"optimizer": "sgd", "clip_norm": 0, "lr": 0.05, "batch_size": 5}
JOINED = {
    "rloo": {"accumulate": 2},
    "reinforce": {},
    "scst": {},
    "grpo": {"epochs": 2},
    "actor-critic": {"critic_warmup": 0.1},
    "q-learning": {"target": "td", "replays": 0, "scale": 0.03},
    "mrt": {},
    "mle": {},
    "margin": {"lr": 0.005},
}
RESUMED = {
    "reinforce": {"baseline": "learned", "batch_size": 3},
    "q-learning": {"batch_size": 3, "target": "td"},
}
STATEFUL = replace(TINY, reward="noisy(corpus-bleu)", steps=4, evaluations=2)
SMALL = load_method("rloo")(batch_size=4)


def sample_by_source(decoder, sources, caps, **options):
    """A source gets the same random numbers in any batch, and so on any rank."""
    parts = []
    for row, ids in enumerate(sources.tolist()):
        torch.manual_seed(zlib.crc32(bytes(ids)))
        own = slice(row, row + 1)
        parts.append(sample(decoder, sources.select(own), caps[own], **options))
    sequences = Sequences.concatenate([part.sequences for part in parts])

    def joined(name):
        columns, width = [getattr(part, name) for part in parts], sequences.tokens.shape[1]
        return torch.cat([functional.pad(each, (0, width - each.shape[1])) for each in columns])

    return replace(
        parts[0], sequences=sequences, log_probs=joined("log_probs"), entropy=joined("entropy")
    )


def train_joined(name, out):
    method = load_method(name)(**PLAIN | JOINED[name])
    budget = {"mle": 15, "margin": 45, "rloo": 120, "actor-critic": 120, "q-learning": 120}
    model = replace(TINY.model, dropout=0.0)
    settings = replace(TINY, model=model, steps=None, episodes=budget.get(name, 60), evaluations=1)
    with patch("mtgym.training.context.sample", sample_by_source):
        return train(method, out, replace(settings, reward="chrf"))


@dataclass(kw_only=True)
class Odd(Method):
    batch_size: int = 2
    oddity: str = ""

    def setup(self, context):
        self.head = torch.nn.Linear(1, 1)

    def update(self, context, batches):
        here = self.oddity if RANK == 1 and context.spent.steps == 2 else ""
        context.stopped = here == "stops"
        noise = context.reward.score(["gato"], ["cat"], [["cat"]]).item()
        draws = {"torch": torch.rand(1), "numpy": context.rng.random(), "noise": noise}
        own = draws | {"head": self.head.weight, "index": batches[0].indices[0]}
        context.log(**{f"{name}/{RANK}": value for name, value in own.items()})
        context._budget._seconds += 100 * (RANK + 1)
        if here == "fails":
            raise ZeroDivisionError("here alone")
        if here != "skips" and self.oddity != "never optimises":
            loss = torch.tensor(1.0) if RANK else self.head.weight.sum()
            # The last item, whose backward pass joins the ranks, reaches no parameter.
            context.optimize(lambda item: item, [loss, torch.tensor(1.0)])


def attempt(name, method, settings=TINY, **options):
    try:
        train(method, name, settings, **options)
    except (MtgymError, ZeroDivisionError) as error:
        return str(error)


def run_all():
    for name in JOINED:
        train_joined(name, f"joined-{name}")
    for name, own in RESUMED.items():
        method = load_method(name)(**own)
        train(method, f"whole-{name}", STATEFUL)
        attempt(f"broken-{name}", method, STATEFUL, on_step=interrupt_at(3, ZeroDivisionError))
        train(method, f"broken-{name}", STATEFUL, resume=True)
    train(Odd(), "seconds", replace(TINY, steps=None, seconds=1000, reward="noisy(bleu)"))
    train(Odd(oddity="stops"), "stops", TINY)
    train(SMALL, "grown", STATEFUL, resume=True)
    attempt("shrunk", SMALL, STATEFUL, on_step=interrupt_at(3, ZeroDivisionError))
    errors = {
        name: attempt(name, Odd(oddity=name)) for name in ("fails", "skips", "never optimises")
    }
    errors |= {"mert": attempt("mert", "mert"), "small": attempt("small", Odd(batch_size=1))}
    Path(f"errors-{RANK}.json").write_text(json.dumps(errors))
    main(["train", "rloo", "--task", "tiny", "--steps", "1", "--out", "command"])


def note_threads():
    names = [path.read_text().strip() for path in Path("/proc/self/task").glob("*/comm")]
    print("threads at exit:", *names, file=sys.stderr)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    warnings.filterwarnings("ignore", "The run has collapsed")
    atexit.register(note_threads)  # first in, so it runs after the ranks have left
    run_all()
