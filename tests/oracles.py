"""Exact answers on `tiny`, by enumeration and sacreBLEU, without mtgym's search or metrics."""

from functools import cache
from itertools import product

import sacrebleu
import torch

from mtgym.data import Dataset
from mtgym.models import Checkpoint, TableDecoder
from mtgym.training import RunSettings
from mtgym.training.run_state import RunState


def random_table(dataset, *, seed=0, scale=1.0):
    decoder = TableDecoder(dataset.tokenizer, dataset.source_ids, dataset.max_length)
    generator = torch.Generator().manual_seed(seed)
    decoder.table.data = scale * torch.randn(decoder.table.shape, generator=generator)
    return decoder


def table_context(method, **options):
    return table_run(method, **options).context


def table_run(method, *, max_length=4, scale=1.0, **settings):
    """A run on `tiny` whose decoder is a table of random logits."""
    dataset = Dataset("tiny", max_length=max_length)
    checkpoint = Checkpoint(random_table(dataset, scale=scale), "tiny", "es-en", max_length)
    return RunState(method, checkpoint, dataset, RunSettings(**settings))


def take_log(context):
    """What was logged since the last call, as the trainer takes it after an update."""
    return context._run.take_log()


def all_hypotheses(tokenizer, cap):
    """Every episode: words and then the end token, or `cap` words."""
    end = tokenizer.eos_id
    words = [a for a, allowed in enumerate(tokenizer.action_mask()) if allowed and a != end]
    ended = [[*start, end] for length in range(cap) for start in product(words, repeat=length)]
    return ended + [list(cut) for cut in product(words, repeat=cap)]


def table_row(decoder, index, prefix):
    """The row of the table that holds the logits after this prefix."""
    node = 0
    for action in prefix:
        node = node * decoder.tokenizer.vocab_size + action + 1
    return index * (len(decoder.table) // 3) + node


def exact_log_probs(decoder, index, hypotheses, temperature=1.0):
    """(H,) log p(y), straight from the table, in float64 and differentiable."""
    allowed = torch.from_numpy(decoder.tokenizer.action_mask())
    table = (decoder.table.double() / temperature).masked_fill(~allowed, -torch.inf).log_softmax(-1)
    return torch.stack(
        [
            table[[table_row(decoder, index, y[:t]) for t in range(len(y))], y].sum()
            for y in hypotheses
        ]
    )


@cache
def sentence_bleu(hypothesis, references):
    return min(sacrebleu.sentence_bleu(hypothesis, list(references)).score / 100, 1.0)


def exact_rewards(dataset, index, hypotheses):
    references = dataset.corpus.references[index]
    texts = map(dataset.tokenizer.decode, hypotheses)
    return torch.tensor([sentence_bleu(text, references) for text in texts], dtype=torch.float64)


def expected_reward(decoder, dataset, index, temperature=1.0):
    hypotheses = all_hypotheses(dataset.tokenizer, dataset.max_length)
    probabilities = exact_log_probs(decoder, index, hypotheses, temperature).exp()
    return probabilities @ exact_rewards(dataset, index, hypotheses)


def table_gradient(value, decoder):
    (gradient,) = torch.autograd.grad(value, decoder.table, retain_graph=True)
    return gradient.double()
