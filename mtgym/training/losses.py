"""The two losses that most methods are built from."""

from torch import Tensor

from mtgym.models import Predictions


def policy_gradient_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """Return the REINFORCE loss (Williams, 1992), averaged over R episodes.

        loss = −Σₜ Aₜ · log p(yₜ | hₜ)

    The sum is not divided by an episode's length, which would bias the gradient.

    Args:
        log_probs: (R, T) the log-probability of each action taken, 0 at padding.
        advantages: (R, T), or (R, 1) for one value an episode. No gradient flows into them.
    """
    return -(advantages.detach() * log_probs).sum(dim=1).mean()


def likelihood_loss(predictions: Predictions, *, smoothing: float = 0.0) -> Tensor:
    """Return the negative log-likelihood of the targets, averaged over the R targets.

        loss = −Σₜ ((1 − ε) · log p(yₜ | hₜ) + ε · meanₐ log p(a | hₜ))

    Args:
        predictions: The decoder's output along the targets, as from `Context.predict`.
        smoothing: The label smoothing ε, which is spread over the actions that are not masked.
    """
    log_probs = predictions.log_probs
    if smoothing:
        log_probs = (1 - smoothing) * log_probs + smoothing * predictions.mean_log_prob()
    return -log_probs.sum(dim=1).mean()
