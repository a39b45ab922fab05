import torch

from mtgym.training.budget import Spent
from mtgym_agents.mixer import Mixer
from mtgym_agents.reinforce import Reinforce
from mtgym_baselines.mle import MaximumLikelihood
from oracles import exact_log_probs, table_context, table_gradient, table_row


def gradient(method, steps_spent=0):
    context = table_context(method, steps=10)
    context._budget.set(Spent(steps=steps_spent))
    return table_gradient(method.loss(context, context.batch([0, 1, 2])), context.decoder)


def test_its_first_end_is_mle():
    expected = gradient(MaximumLikelihood(label_smoothing=0))
    torch.testing.assert_close(gradient(Mixer(temperature=1, kl=0)), expected, atol=1e-6, rtol=0)


def test_its_last_end_is_reinforce():
    shared = {"baseline": "leave-one-out", "temperature": 0.8, "samples": 4}
    assert torch.equal(gradient(Mixer(anneal=0.8, **shared), 8), gradient(Reinforce(**shared)))


def test_in_between_the_first_token_gets_likelihood_and_the_rest_rewards():
    method = Mixer(forced_tokens=2, anneal=1.0, temperature=1, kl=0)
    found, context = gradient(method, 5), table_context(method)
    for index, (reference,) in enumerate(context.dataset.corpus.references):
        first = context.tokenizer.encode(reference)[:1]
        loss = -exact_log_probs(context.decoder, index, [first])[0] / 3
        root, after = (table_row(context.decoder, index, prefix) for prefix in ([], first))
        expected = table_gradient(loss, context.decoder)
        torch.testing.assert_close(found[root], expected[root], atol=1e-6, rtol=0)
        assert found[after].any()
