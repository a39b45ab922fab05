import pytest
import torch

from mtgym.models.predictions import top
from mtgym.search.stepwise import _draw


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["compiled", "torch"])
@pytest.mark.parametrize("size", [1, 2, 3, 8, 9, 10, 35, 4000])
def test_a_draw_is_the_first_action_whose_cumulative_probability_reaches_the_threshold(size, dtype):
    torch.manual_seed(size)
    weights = torch.rand(6, size, dtype=dtype) * (torch.rand(6, size) < 0.5)
    weights[:3, -1] = weights[3:, 0] = size / 8
    log_p, rows = weights.log().log_softmax(dim=1), torch.arange(6).repeat(50)
    uniforms = torch.rand(len(rows), 1)
    uniforms[:6], uniforms[6:12] = 0, 1 - 2**-24

    drawn, entropy = _draw(log_p, rows, uniforms)
    cumulative = log_p.softmax(dim=1).cumsum(dim=1)[rows]
    thresholds = (1 - uniforms) * cumulative[:, -1:]
    assert drawn.tolist() == (cumulative < thresholds).sum(dim=1).tolist()
    assert (weights[rows, drawn] > 0).all()
    torch.testing.assert_close(entropy, torch.distributions.Categorical(weights).entropy()[rows])


@pytest.mark.parametrize("count", [1, 2, 5, 12, 13])
def test_the_top_actions_are_those_of_topk_and_leave_the_scores_alone(count):
    scores = torch.randn(7, 20, generator=torch.Generator().manual_seed(count))
    scores[0, 3:] = -torch.inf
    before, expected = scores.clone(), scores.topk(count)
    values, actions = top(scores, count)
    assert torch.equal(values, expected.values) and torch.equal(scores, before)
    assert torch.equal(actions[values.isfinite()], expected.indices[values.isfinite()])
