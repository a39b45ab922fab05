"""Which references no episode can write."""

import random
from collections.abc import Sequence

from mtgym.data.tokenizers.tokenizer import Tokenizer

_SAMPLE = 2000  # sentences, since some tokenizers are slow


def out_of_reach(
    tokenizer: Tokenizer, references: Sequence[Sequence[str]], caps: Sequence[int]
) -> list[tuple[float, str]]:
    """Return the share of references over their length cap, and the share that cannot be spelled.

    Each comes with a message that has its remedy. A corpus of more than 2,000 sentences is measured
    on a fixed sample of that size.
    """
    sample = sorted(random.Random(0).sample(range(len(caps)), min(len(caps), _SAMPLE)))
    encoded = [(text, tokenizer.encode(text), caps[i]) for i in sample for text in references[i]]
    # At the cap an episode is paid without its end token, so that needs no room.
    too_long = [len(ids) for _, ids, cap in encoded if len(ids) > cap]
    spelled = ((text, tokenizer.decode(ids)) for text, ids, _ in encoded)
    # No metric counts the spaces between words.
    changed = [f"{a!r} becomes {b!r}" for a, b in spelled if a.split() != b.split()]
    counts = {
        "exceed the length cap, so no episode can write them whole. Raise it with --max-length "
        f"{max(too_long, default=0) + 1} (max_length in Python).": len(too_long),
        f"cannot be spelled with this vocabulary: {''.join(changed[:1])}. Start from a model of "
        "this language, or learn a vocabulary that spells everything with --init none "
        "--tokenizer subwords.": len(changed),
    }
    total, sampled = len(encoded), " sampled" * (len(caps) > _SAMPLE)
    return [
        (n / total, f"{100 * n / total:.3g}% of the references ({n:,} of {total:,}{sampled}) {why}")
        for why, n in counts.items()
    ]
