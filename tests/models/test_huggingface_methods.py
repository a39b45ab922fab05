"""Training on Hugging Face decoders."""

import shutil
from dataclasses import fields, replace

import pytest
import torch

from huggingface_models import ARCHITECTURES, saved_model
from mtgym.models import Checkpoint
from mtgym.models.huggingface.seq2seq import Seq2SeqDecoder
from mtgym.training import RunSettings, load_method, method_names, train
from mtgym.training.run_state import RunState
from mtgym.training.runs.initial_model import start_new


class PlainDecoder(Seq2SeqDecoder):
    """The library's forward pass on padded rows, with no cache and no shared prefixes."""

    def encode(self, sources):
        framing = self.tokenizer.framing
        return [
            ([*framing.before_source, *ids, *framing.after_source], framing.before_target)
            for ids in sources.tolist()
        ]

    def step(self, state, tokens):
        if tokens is not None:
            state = [(x, [*y, token]) for (x, y), token in zip(state, tokens.tolist(), strict=True)]
        return self._last(state)[0].log_softmax(dim=-1), state

    def select(self, state, rows):
        return [state[row] for row in rows.tolist()]

    def read_tree(self, state, tree):
        nodes = zip(tree.owner.tolist(), tree.row.tolist(), tree.depth.tolist(), strict=True)
        targets = tree.targets.tolist()
        return self._last([(state[b][0], state[b][1] + targets[r][:t]) for b, r, t in nodes])

    def _last(self, rows):
        sources, prefixes = (
            torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, side)), True, -1)
            for side in zip(*rows, strict=True)
        )
        output = self.model(
            input_ids=sources.clamp(min=0),
            attention_mask=sources >= 0,
            decoder_input_ids=prefixes.clamp(min=0),
            output_hidden_states=True,
            use_cache=False,
        )
        last = range(len(rows)), (prefixes >= 0).sum(dim=1) - 1
        return output.logits[last] + self.masked_bias, output.decoder_hidden_states[-1][last]


@pytest.fixture
def settings_for(tmp_path_factory, tmp_path, folder_task):
    # A random model earns no BLEU, so this pays each text an arbitrary amount.
    (tmp_path / "paid.py").write_text(
        "import zlib\n"
        "def reward(source, hypothesis, references):\n"
        "    return zlib.crc32(hypothesis.encode()) / 2**32\n"
    )

    def settings(architecture, **others):
        return RunSettings(
            init=f"hf:{saved_model(tmp_path_factory.getbasetemp(), architecture)}",
            task=str(folder_task),
            pair="de-en",
            reward=f"{tmp_path}/paid.py:reward",
            max_length=6,
            steps=2,
            evaluations=1,
            **others,
        )

    return settings


def small(name, **wanted):
    kind = load_method(name)
    known = {each.name for each in fields(kind) if each.init}
    return kind(**{key: value for key, value in wanted.items() if key in known})


def learned(checkpoint):
    return torch.cat([each.detach().flatten() for each in checkpoint.decoder.parameters()])


def change_by(name, settings, kind):
    method = small(name, batch_size=3, optimizer="sgd", lr=0.1, lr_warmup=0.0, beam=4)
    checkpoint, dataset, settings = start_new(method, settings)
    checkpoint.decoder.__class__ = kind
    context = RunState(method, checkpoint, dataset, settings).context

    def state():
        return torch.tensor(method.weights) if name == "mert" else learned(checkpoint)

    before = state()
    for _ in range(2):  # MERT's first round only decodes
        method.update(context, [context.next_batch(method.batch_size)])
    return state() - before


@pytest.mark.parametrize(
    ("name", "architecture"),
    [*zip(["q-learning", "rloo", "mert", "mrt"], ARCHITECTURES, strict=True), ("perceptron", "t5")],
)
def test_each_family_updates_as_through_the_librarys_forward_pass(name, architecture, settings_for):
    ours, theirs = (
        change_by(name, settings_for(architecture), kind) for kind in (Seq2SeqDecoder, PlainDecoder)
    )
    assert theirs.norm() > 1e-4
    assert (ours - theirs).norm() < 0.01 * theirs.norm()


@pytest.mark.parametrize(("number", "name"), list(enumerate(method_names())))
def test_every_method_trains_and_saves(number, name, settings_for, tmp_path):
    settings = settings_for(ARCHITECTURES[number % len(ARCHITECTURES)])
    method = small(name, batch_size=4, beam=2)
    before = Checkpoint.load(settings.init, pair="de-en")
    run = train(method, tmp_path / "run", settings)
    after = Checkpoint.load(run.last)
    if method.family == "log-linear":
        assert torch.equal(learned(after), learned(before))
        assert run.metrics()[-1]["episodes"] > 0 and after.log_linear is not None
    else:
        assert learned(after).isfinite().all()
        assert not torch.equal(learned(after), learned(before))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_bfloat16_trains_float32_weights(architecture, settings_for, tmp_path):
    settings = settings_for(architecture, precision="bfloat16")
    run = train(small("rloo", batch_size=2), tmp_path / "run", settings)
    after = learned(Checkpoint.load(run.last))
    assert after.dtype == torch.float32 and run.metrics()[-1]["grad_norm"] > 0


def test_a_marian_run_resumes_also_if_its_optimiser_lists_the_positions(settings_for, tmp_path):
    settings, method = settings_for("marian"), small("rloo", batch_size=2)
    run = train(method, tmp_path / "run", settings)
    older = Checkpoint.load(shutil.copytree(run.path, tmp_path / "older"), last=True)
    numbers = iter((group := older.training["context"]["optimizer"]["param_groups"][0])["params"])
    group["params"] = [next(numbers) if w.requires_grad else -1 for w in older.decoder.parameters()]
    older.save(tmp_path / "older" / run.last.name)
    ends = [
        train(method, folder, replace(settings, steps=3), resume=True).last
        for folder in (run.path, tmp_path / "older")
    ]
    assert torch.equal(*(learned(Checkpoint.load(each)) for each in ends))
