"""Run by tests/models/test_devices.py in a process of its own. It prints its findings as JSON."""

import copy
import json
import sys
import traceback
from dataclasses import fields
from functools import partial
from pathlib import Path

import torch

from causal_models import PROMPT, saved_causal
from huggingface_models import SOURCES, saved_model
from mtgym.data import Dataset
from mtgym.models import Checkpoint, Sequences, Transformer, TransformerConfig
from mtgym.search import beam_search, greedy, sample
from mtgym.training import RunSettings, load_method
from mtgym.training.run_state import RunState
from pretend_device import DEVICE, Pretending

TINY = Dataset("tiny")
METHODS = ["ppo", "actor-critic", "q-learning", "sb3-ppo", "mert", "mrt", "bso", "raml"]


def transformer():
    torch.manual_seed(0)
    return Transformer(TINY.tokenizer, TransformerConfig(16, 2, 16, 1, 1))


def decoding(decoder):
    """Waits for 3 and for 9 tokens, and how far the device's numbers are from the CPU's."""
    decoder.masked_bias[decoder.tokenizer.end_mask] = -torch.inf  # every row runs to its cap
    ids = [decoder.tokenizer.encode_source(text) for text in SOURCES[:3]]
    weight = [name for name, _ in decoder.named_parameters()][-1]

    def run(decoder, cap, waits):
        sources, caps = Sequences.from_lists(ids, decoder.device), torch.tensor([cap, 2, cap])
        caps, found, counted = caps.to(decoder.device), [], {}
        torch.manual_seed(0)
        for name, work in {
            "sampling": lambda: sample(decoder, sources, caps, samples=3),
            "greedy": lambda: greedy(decoder, sources, caps),
            "forcing": lambda: decoder.score(sources, found[0].sequences).log_probs,
        }.items():
            waits.clear()
            found.append(work())
            counted[name] = len(waits)
        (gradient,) = torch.autograd.grad(found[2].sum(), decoder.get_parameter(weight))
        beam = beam_search(decoder, sources, caps.clamp(max=2), 2).scores
        numbers = found[0].log_probs, found[1].tokens, found[2], gradient, beam
        return counted, torch.cat([each.detach().cpu().flatten() for each in numbers])

    _, expected = run(decoder, 9, [])
    with Pretending() as device:
        moved = copy.deepcopy(decoder).to(DEVICE)
        (short, _), (long, found) = (run(moved, cap, device.waits) for cap in (3, 9))
    return {"short": short, "long": long, "gap": (found - expected).abs().max().item()}


def largest_tensor():
    """In bytes, over a pass along 8 × 4 targets of 40 tokens, from sources of 40."""
    decoder = Transformer(TINY.tokenizer, TransformerConfig(64, 2, 16, 1, 1))
    with Pretending() as device:
        sources, targets = (
            Sequences.from_lists(torch.randint(4, 8, (rows, 40)).tolist(), DEVICE)
            for rows in (8, 32)
        )
        decoder.to(DEVICE).score(sources, targets).log_probs.sum().backward()
    return device.largest


def update(name):
    """How far the device's update is from the CPU's, as a share of it."""
    kind = load_method(name)
    wanted = {"batch_size": 3, "beam": 2, "optimizer": "sgd", "lr": 0.1, "critic_warmup": 0.0}
    settings = {each.name: wanted[each.name] for each in fields(kind) if each.name in wanted}

    def change(device):
        method, decoder = kind(**settings), transformer().to(device)
        before = [each.detach().cpu().clone() for each in decoder.parameters()]
        checkpoint = Checkpoint(decoder, "tiny", "es-en")
        context = RunState(method, checkpoint, TINY, RunSettings(steps=4)).context
        method.update(context, [context.next_batch(3)])
        if method.family == "log-linear":
            return torch.tensor(method.pooled[2]).flatten()
        after = zip(decoder.parameters(), before, strict=True)
        return torch.cat([(new.detach().cpu() - old).flatten() for new, old in after])

    expected = change("cpu")
    with Pretending():
        found = change(DEVICE)
    return ((found - expected).norm() / expected.norm()).item()


def mixing_is_refused():
    with Pretending():
        return torch.ones(2) + torch.ones(2, device=DEVICE)


def main(root):
    torch.set_num_threads(1)
    torch.autograd.set_multithreading_enabled(False)

    def opened(folder, **options):
        return decoding(Checkpoint.load(f"hf:{folder}", pair="de-en", **options).decoder)

    probes = {
        "mixing": mixing_is_refused,
        "largest": largest_tensor,
        "transformer": lambda: decoding(transformer()),
        "llama": lambda: opened(saved_causal(root, "llama"), prompt=PROMPT, lora=2),
        "marian": lambda: opened(saved_model(root, "marian")),
        "mbart": lambda: opened(saved_model(root, "mbart")),
        **{f"method {name}": partial(update, name) for name in METHODS},
    }
    findings = {}
    for name, probe in probes.items():
        try:
            findings[name] = probe()
        except Exception:
            findings[name] = traceback.format_exc()
    print(json.dumps(findings))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
