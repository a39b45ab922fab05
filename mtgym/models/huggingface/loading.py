"""Opening `hf:NAME`, from the hub or a folder."""

import json
from pathlib import Path
from typing import Any

import torch

from mtgym.data.folder import parse_pair
from mtgym.data.huggingface import HuggingFaceTokenizer, import_transformers, read_tokenizer
from mtgym.errors import MtgymError, require
from mtgym.files import check_format
from mtgym.models.huggingface.decoder import HuggingFaceDecoder, build_config
from mtgym.models.huggingface.framing import frame
from mtgym.models.sequences import Sequences

SCHEME = "hf:"
EXPORT_FORMAT = 1
EXPORT_FILE = "mtgym.json"


def is_huggingface(run: object) -> bool:
    return isinstance(run, str) and run.startswith(SCHEME)


def resolved_name(run: str) -> str:
    """`run` with a folder's absolute path, so that it means the same from anywhere."""
    name = run.removeprefix(SCHEME)
    folder = Path(name).expanduser()
    return f"{SCHEME}{folder.resolve()}" if name and folder.is_dir() else run


def load_model(
    run: str, pair: str | None, prefix: str | None, languages: str | None
) -> tuple[HuggingFaceDecoder, str | None, int | None]:
    """The decoder, its pair and its length cap. An exported folder remembers all of these."""
    name = resolved_name(run).removeprefix(SCHEME)
    require(bool(name), "Name a model on the hub or a folder, as in hf:google-t5/t5-small.")
    if name.startswith(("/", ".", "~")) or Path(name).is_file():
        require(
            (Path(name) / "config.json").is_file(),
            f"{name} is not a model's folder: it holds no config.json.",
        )
    pair = "-".join(parse_pair(pair)) if pair else None
    exported = exported_settings(run)
    if pair in (None, exported.get("pair")):
        pair = exported.get("pair")
        prefix = exported.get("prefix") if prefix is None else prefix
        languages = languages or exported.get("languages")
    try:
        model, library = _read(name)
    except MtgymError:
        raise
    except Exception as error:  # the hub, safetensors and the tokenizers each have their own
        cause = " ".join(str(error).split())
        raise MtgymError(
            f"Cannot open {run}. It needs a configuration, a tokenizer and weights as "
            f"safetensors, since pickles are never read. {type(error).__name__}: {cause}"
        ) from error
    sizes = len(model.lm_head.weight), len(model.get_encoder().embed_tokens.weight)
    framing = frame(model, library, pair, prefix, languages)
    decoder = HuggingFaceDecoder(HuggingFaceTokenizer.wrap(library, framing, *sizes), model)
    _require_same_logits(decoder)
    return decoder, pair, exported.get("max_length")


def exported_settings(run: str) -> dict[str, Any]:
    """What `mtgym export` noted beside the model. Empty for any other."""
    path = Path(resolved_name(run).removeprefix(SCHEME)) / EXPORT_FILE
    if not path.is_file():
        return {}
    try:
        settings = json.loads(path.read_bytes())
        found = settings["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise MtgymError(f"{path} is damaged ({error!r}).") from error
    check_format(path, found, EXPORT_FORMAT)
    for key in ("pair", "prefix", "languages"):
        require(isinstance(settings.get(key), str | None), f"{path} is damaged: {key} is no text.")
    cap = settings.get("max_length")
    require(
        cap is None or (isinstance(cap, int) and cap > 0),
        f"{path} is damaged: max_length must be a positive whole number or null.",
    )
    return settings


def _read(name: str) -> tuple[Any, Any]:
    transformers = import_transformers()
    config = build_config(transformers.PreTrainedConfig.get_config_dict(name)[0])
    with torch.random.fork_rng(devices=[]):  # loading must not move the caller's seed
        model, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(
            name,
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    missing = sorted(report["missing_keys"])
    require(not missing, f"{name} lacks weights, which would be random: {', '.join(missing[:3])}.")
    library = read_tokenizer(name)
    # Without its files, the library makes up a tokenizer that has next to no vocabulary.
    words = len(library) - len(library.all_special_ids)
    require(words > 1, f"{name} has no tokenizer. Save the model's into the same folder.")
    return model, library


@torch.no_grad()
def _require_same_logits(decoder: HuggingFaceDecoder) -> None:
    """We run the library's layers ourselves, so a change in it must not pass in silence."""
    tokenizer, allowed = decoder.tokenizer, decoder.masked_bias.isfinite()
    framing, target = tokenizer.framing, allowed.nonzero()[-3:, 0].tolist()
    source = tokenizer.encode_source("a b")
    read = [*framing.before_source, *source, *framing.after_source]
    require(
        max(read) < tokenizer.source_vocab_size
        and max(framing.before_target) < tokenizer.vocab_size,
        "The tokenizer has ids that the model has no embedding for. Are they of one model?",
    )
    theirs = decoder.model(
        input_ids=torch.tensor([read]),
        decoder_input_ids=torch.tensor([framing.before_target + target[:-1]]),
        use_cache=False,
    ).logits[0, -len(target) :, allowed]
    ours = decoder.score(Sequences.from_lists([source]), Sequences.from_lists([target])).logits
    require(
        bool((ours[:, allowed] - theirs).abs().max() <= 1e-3 * theirs.abs().max()),
        f"mtgym does not reproduce this model's logits under transformers "
        f"{import_transformers().__version__}, so it will not run it. Upgrade mtgym.",
    )
