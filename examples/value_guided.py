"""Value-guided beam search (Leblond et al., 2021), with the critic that a run has trained:

mtgym train ppo --out run
mtgym evaluate run --last --decode examples/value_guided.py:search
"""

import warnings

import torch

from mtgym.models import Sequences
from mtgym.search import Translator
from mtgym.training import load_run

WIDTH = 5
VALUE_WEIGHT = 3.0


@torch.no_grad()
def search(translator: Translator, sources: list[str]) -> list[str]:
    """Keep the prefixes with the highest log p(prefix) / length + VALUE_WEIGHT · V(prefix)."""
    decoder, run = translator.checkpoint.decoder, None
    if translator.run:  # a benchmark's warm start and a script's model come from no run
        run = load_run(translator.run, only_critic=True, device=decoder.device.type, split="dev")
    translations = [""] * len(sources)
    for positions, batch, caps in translator.batches(sources, WIDTH**2):
        nothing = Sequences.from_lists([[decoder.tokenizer.eos_id]] * len(batch), decoder.device)
        if run is None or run.values(batch, nothing) is None:
            warnings.warn("The run has no critic, so a plain beam search is used.", stacklevel=1)
            return translator.translate(sources, beam=WIDTH)
        for position, ids in zip(positions, best(decoder, run, batch, caps), strict=True):
            translations[position] = decoder.tokenizer.decode(ids)
    return translations


def best(decoder, run, sources: Sequences, caps: torch.Tensor) -> list[list[int]]:
    """Each of K prefixes offers its K likeliest next words, and the K best offers go on."""
    count, end = len(sources), decoder.tokenizer.eos_id
    rows, offers = torch.arange(count, device=caps.device), min(WIDTH, decoder.tokenizer.vocab_size)
    ends = torch.tensor(decoder.tokenizer.end_mask, device=caps.device)  # there may be several
    state, last = decoder.encode(sources), None
    tokens, lengths = caps.new_zeros(count, 0), torch.zeros_like(caps)  # a row for each prefix
    log_probs, done = torch.zeros(count, device=caps.device), caps < 1
    while not done.all():
        steps, state = decoder.step(state, last)
        gains, words = steps.topk(offers)
        gains[done], words[done] = -torch.inf, end
        gains[done, 0] = 0.0  # a finished translation offers only itself
        parents = torch.arange(len(tokens), device=caps.device).repeat_interleave(offers)
        tokens = torch.cat([tokens[parents], words.view(-1, 1)], dim=1)
        lengths, log_probs = (lengths + ~done)[parents], log_probs[parents] + gains.flatten()

        # The critic values the state before a token, so an end token is put after each prefix.
        # A prefix that has reached its cap has no state, and gets the value of the one before.
        words_written = lengths - ends[tokens].any(dim=1).long()
        closed = torch.cat([tokens, torch.full_like(tokens[:, :1], end)], dim=1)
        words_written = words_written.minimum(caps.repeat_interleave(len(tokens) // count) - 1)
        values = run.values(sources, Sequences(closed, words_written + 1))
        ranks = log_probs / lengths + VALUE_WEIGHT * values.gather(1, words_written[:, None])[:, 0]

        ranks = ranks.view(count, -1)
        width = min(WIDTH, ranks.shape[1])
        kept = (ranks.topk(width).indices + rows[:, None] * ranks.shape[1]).flatten()
        tokens, lengths, log_probs = tokens[kept], lengths[kept], log_probs[kept]
        state, last = decoder.select(state, parents[kept]), tokens[:, -1]
        done = ends[last] | (lengths >= caps.repeat_interleave(width)) | log_probs.isinf()
    return Sequences(tokens[::width], lengths[::width]).tolist()
