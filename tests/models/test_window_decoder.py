import gymnasium as gym
import pytest
import torch

from mtgym.models import Checkpoint, Sequences, Transformer, TransformerConfig
from mtgym.models.window import WindowDecoder
from mtgym.training import RunSettings, evaluate, load_method, train


def test_stepping_and_scoring_are_one_layer_over_the_flat_observation():
    env = gym.make("mtgym/Grammar-v0", radius=2, history=2)
    dataset, actions = env.unwrapped.dataset, [4, 9, 0, 7, 7, 5, 6, 8, 2]
    decoder = WindowDecoder(dataset.tokenizer, radius=2, history=2)
    torch.nn.init.normal_(decoder.features, std=0.025, generator=torch.Generator().manual_seed(0))
    seen = [env.reset(options={"index": 1})[0], *(env.step(a)[0] for a in actions[:-1])]
    hidden = (20 * torch.stack(list(map(torch.from_numpy, seen))) @ decoder.features).tanh()
    wanted = (10 * hidden @ decoder.output.weight.T + decoder.masked_bias).log_softmax(dim=-1)

    sources = Sequences.from_lists(dataset.source_ids[:2])
    scored = decoder.score(sources, Sequences.from_lists([[2], actions]))
    torch.testing.assert_close(scored.spread(scored.logits.log_softmax(dim=-1))[1], wanted)
    state = decoder.select(decoder.encode(sources), torch.tensor([1]))
    for t, last in enumerate([None, *torch.tensor(actions)[:-1, None]]):
        log_probs, state = decoder.step(state, last)
        torch.testing.assert_close(log_probs[0], wanted[t])


@pytest.mark.filterwarnings("error::mtgym.MtgymWarning")
def test_a_grammar_run_uses_it_and_resumes_under_any_spelling(tmp_path):
    mle = load_method("mle")(lr=0.01)
    settings = {"task": "grammar(reorder=2,words=7)", "evaluations": 1}
    train(mle, tmp_path, RunSettings(steps=20, **settings))
    run = train(mle, tmp_path, RunSettings(steps=60, **settings), resume=True)
    assert isinstance(Checkpoint.load(run.last).decoder, WindowDecoder)
    assert evaluate(run.last).scores.bleu > 90


def test_a_model_setting_asks_for_the_transformer(tmp_path):
    small = TransformerConfig(width=8, encoder_layers=1, decoder_layers=1)
    settings = RunSettings(task="grammar(words=7)", model=small, steps=1, evaluations=1)
    assert isinstance(Checkpoint.load(train("mle", tmp_path, settings).last).decoder, Transformer)
