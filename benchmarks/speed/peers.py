"""An mtgym Transformer's weights in transformers and in CTranslate2."""

import tempfile
from collections.abc import Iterator
from typing import Any

import ctranslate2
import torch
import transformers
from ctranslate2.converters.transformers import PegasusLoader
from torch import Tensor

from mtgym.models import Sequences, Transformer
from mtgym.models.predictions import MASKED_LOG_PROB


def pegasus(ours: Transformer) -> transformers.PreTrainedModel:
    """Pegasus is Marian with each norm before its block, as in mtgym, so the weights carry over."""
    model = transformers.PegasusForConditionalGeneration(transformers.PegasusConfig(**_sizes(ours)))
    model.model.encoder.embed_tokens.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    with torch.no_grad():
        for theirs, own, part in twins(model, ours):
            theirs.copy_(own[part])
        model.final_logits_bias[0] = (ours.output_bias + ours.masked_bias).clamp(MASKED_LOG_PROB)
    return model.eval()


def marian(ours: Transformer) -> transformers.PreTrainedModel:
    """Of the same size, with random weights."""
    config = transformers.MarianConfig(**_sizes(ours), decoder_vocab_size=ours.tokenizer.vocab_size)
    return transformers.MarianMTModel(config).eval()


def ctranslate(ours: Transformer) -> ctranslate2.Translator:
    """Its tokens are the ids as strings."""
    model, tokenizer = pegasus(ours), ours.tokenizer
    model.config.normalize_before, model.config.normalize_embedding = True, False
    with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
        loader = PegasusLoader()
        spec = loader.get_model_spec(model)
        loader.set_vocabulary(spec, list(map(str, range(tokenizer.vocab_size))))
        spec.config.bos_token = spec.config.decoder_start_token = str(tokenizer.bos_id)
        spec.config.eos_token, spec.config.unk_token = str(tokenizer.eos_id), str(tokenizer.unk_id)
        spec.validate()
        spec.optimize()
        spec.save(folder)
        return ctranslate2.Translator(folder, compute_type="float32", intra_threads=1)


def model_inputs(sources: Sequences, end: int) -> dict[str, Tensor]:
    ended = Sequences.from_lists([[*ids, end] for ids in sources.tolist()])
    return {"input_ids": ended.tokens, "attention_mask": ended.mask.long()}


def generated(output: Tensor, end: int) -> Sequences:
    """`generate`'s rows without their start token, up to their end token."""
    ends = (output[:, 1:] == end).long()
    real = ends.cumsum(dim=1) - ends == 0
    return Sequences(output[:, 1:] * real, real.sum(dim=1))


def twins(model: Any, ours: Transformer) -> Iterator[tuple[Tensor, Tensor, slice]]:
    """Each of Pegasus's parameters, with mtgym's and the rows of it that are the same numbers."""
    encoder, decoder = model.model.encoder, model.model.decoder
    modules = [  # several of theirs may be stacked in one of ours
        ([encoder.embed_tokens], ours.source_embedding),
        ([decoder.embed_tokens], ours.target_embedding),
        ([encoder.layer_norm], ours.encoder_norm),
        ([decoder.layer_norm], ours.decoder_norm),
    ]
    layers = zip([*encoder.layers, *decoder.layers], [*ours.encoder, *ours.decoder], strict=True)
    for theirs, own in layers:
        attention = theirs.self_attn
        modules += [
            ([theirs.self_attn_layer_norm], own.self_in[0]),
            ([attention.q_proj, attention.k_proj, attention.v_proj], own.self_in[1]),
            ([attention.out_proj], own.self_out),
            ([theirs.final_layer_norm], own.feed_forward[0]),
            ([theirs.fc1], own.feed_forward[1]),
            ([theirs.fc2], own.feed_forward[3]),
        ]
    layers = zip(decoder.layers, ours.decoder, ours.source_keys_values, strict=True)
    for theirs, own, keys_values in layers:
        attention = theirs.encoder_attn
        modules += [
            ([theirs.encoder_attn_layer_norm], own.source_in[0]),
            ([attention.q_proj], own.source_in[1]),
            ([attention.k_proj, attention.v_proj], keys_values),
            ([attention.out_proj], own.source_out),
        ]
    for stack, own in modules:
        for place, module in enumerate(stack):
            for name, theirs in module.named_parameters():
                rows = slice(place * len(theirs), (place + 1) * len(theirs))
                yield theirs, getattr(own, name), rows


def _sizes(ours: Transformer) -> dict[str, Any]:
    config, tokenizer = ours.config, ours.tokenizer
    return {
        "vocab_size": tokenizer.vocab_size,
        "d_model": config.width,
        "encoder_layers": config.encoder_layers,
        "decoder_layers": config.decoder_layers,
        "encoder_attention_heads": config.heads,
        "decoder_attention_heads": config.heads,
        "encoder_ffn_dim": config.feed_forward,
        "decoder_ffn_dim": config.feed_forward,
        "activation_function": "relu",
        "scale_embedding": True,
        "dropout": 0.0,
        "pad_token_id": tokenizer.pad_id,
        "eos_token_id": tokenizer.eos_id,
        "decoder_start_token_id": tokenizer.bos_id,
        "forced_eos_token_id": None,
    }
