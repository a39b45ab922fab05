import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtgym.metrics.latency import gain_over_curve, latency


@pytest.mark.parametrize(
    ("source", "reference", "delays", "ap", "al", "laal", "dal"),
    [  # what SimulEval 1.1.4 gives
        (6, 6, [3, 4, 5, 6, 6, 6], 0.8333, 3, 3, 3),
        (4, 4, [4, 4, 4, 4], 1, 4, 4, 4),
        (4, 4, [1, 1, 2, 2, 3, 3, 4, 4], 1.25, -0.7143, 0.7857, 1),
        (6, 6, [1, 2, 3], 0.1667, 1, 1, 1),
        (5, 4, [2, 2, 5, 5, 5], 0.95, 1.75, 2, 2.6),
    ],
)
def test_latencies_are_simulevals(source, reference, delays, ap, al, laal, dal):
    expected = {"ap": ap, "al": al, "laal": laal, "dal": dal}
    assert latency(delays, source, reference) == pytest.approx(expected, abs=1e-4)


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.integers(1, 9), min_size=1).map(sorted))
def test_dal_follows_its_recursion_and_is_never_below_the_first_delay(delays):
    pace, adjusted = 9 / len(delays), [delays[0]]
    for delay in delays[1:]:
        adjusted.append(max(delay, adjusted[-1] + pace))
    expected = sum(delay - i * pace for i, delay in enumerate(adjusted)) / len(delays)
    assert latency(delays, 9)["dal"] == pytest.approx(expected)
    assert latency(delays, 9)["dal"] >= delays[0] - 1e-9


def test_silence_lags_by_the_whole_source():
    lags = latency([], 7, 5)
    assert (lags["dal"], lags["laal"], lags["al"]) == (7, 7, 7)


@pytest.mark.parametrize(("lag", "gain"), [(0.5, 15), (1.5, 10), (2.5, 5), (9, 5)])
def test_the_curve_is_interpolated_and_never_falls(lag, gain):
    assert gain_over_curve(lag, 55, [(2, 50), (1, 40), (3, 48)]) == pytest.approx(gain)
