import pytest
import torch
from torch.nn.functional import cross_entropy

from mtgym.models import TransformerConfig
from mtgym.training import RunSettings, evaluate, train
from mtgym_baselines.mle import MaximumLikelihood
from oracles import table_context, table_row


def test_the_loss_is_torchs_smoothed_cross_entropy_over_allowed_actions():
    method = MaximumLikelihood(label_smoothing=0.2)
    context = table_context(method)
    expected = 0
    for index, text in enumerate(["a black cat sleeps", "black cat"]):
        y = [*context.tokenizer.encode(text), context.tokenizer.eos_id][:4]
        logits = context.decoder.table[
            [table_row(context.decoder, index, y[:t]) for t in range(len(y))]
        ]
        expected += cross_entropy(
            logits[:, 2:], torch.tensor(y) - 2, label_smoothing=0.2, reduction="sum"
        )
    assert method.loss(context, context.batch([0, 1])).item() == pytest.approx(expected.item() / 2)


@pytest.mark.parametrize("tokenizer", [None, "words"])
def test_it_memorises_a_small_corpus(folder_task, tmp_path, tokenizer):
    settings = RunSettings(
        task=str(folder_task),
        pair="de-en",
        tokenizer=tokenizer,
        model=TransformerConfig(32, 2, 64, 1, 1, dropout=0.0),
        steps=150,
        evaluations=1,
    )
    run = train(MaximumLikelihood(batch_size=20, lr=1e-2), tmp_path / "run", settings)
    result = evaluate(run.path, split="train")
    assert [(text,) for text in result.hypotheses] == result.references
