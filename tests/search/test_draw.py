import pytest
import torch

from mtgym.search.stepwise import _draw


@pytest.mark.parametrize("size", [1, 2, 3, 8, 9, 10, 35, 4000])
def test_a_draw_is_the_first_action_whose_cumulative_probability_reaches_the_threshold(size):
    torch.manual_seed(size)
    weights = torch.rand(6, size) * (torch.rand(6, size) < 0.5)
    weights[:3, -1] = weights[3:, 0] = size / 8
    rows = torch.arange(6).repeat(50)

    torch.manual_seed(0)
    drawn = _draw(weights, rows)
    torch.manual_seed(0)
    cumulative = weights.cumsum(dim=1)[rows]
    thresholds = (1 - torch.rand(len(rows), 1)) * cumulative[:, -1:]
    assert drawn.tolist() == (cumulative < thresholds).sum(dim=1).tolist()
    assert (weights[rows, drawn] > 0).all()
