"""From a Stable-Baselines3 model back to an ordinary checkpoint."""

from dataclasses import replace

from stable_baselines3.common.base_class import BaseAlgorithm

from mtgym import MtgymError
from mtgym.models import Checkpoint
from mtgym.rewards import segmentation_for


def to_checkpoint(model: BaseAlgorithm) -> Checkpoint:
    """Return a Stable-Baselines3 model's translation model as an mtgym `Checkpoint`.

    Once saved, it works with `mtgym evaluate`, `mtgym translate` and `--init`.

    Args:
        model: An algorithm with a `DecoderPolicy`, `MaskableDecoderPolicy` or `DecoderQPolicy`.

    Returns:
        A checkpoint that shares the policy's weights, so further training changes it. Its task is
        that of the model's environment, or the initial model's if there is no environment.

    Raises:
        MtgymError: If the policy holds no translation model, or its tokenizer differs from the
            environment's.
    """
    checkpoint = getattr(model.policy, "checkpoint", None)
    if checkpoint is None:
        raise MtgymError(
            f"A {type(model.policy).__name__} holds no decoder, so it makes no checkpoint. "
            "Score it with mtgym.envs.evaluate_policy."
        )
    if model.env is None:
        return checkpoint
    dataset = model.env.get_attr("dataset", 0)[0]
    own, other = checkpoint.decoder.tokenizer, dataset.tokenizer
    if own is not other and own.to_bytes() != other.to_bytes():
        raise MtgymError(
            "The environment and the decoder have different tokenizers. "
            "Make the environment with tokenizer=checkpoint.decoder.tokenizer."
        )
    task = dataset.task
    segmentation = segmentation_for(task.pair, dataset.bleu_tokenize, checkpoint)
    return replace(
        checkpoint,
        task=task.name,
        pair=task.pair,
        max_length=dataset.max_length,
        length_ratio=dataset.length_ratio,
        bleu_tokenize=segmentation.fitted(dataset.corpus.references).tokenize,
    )
