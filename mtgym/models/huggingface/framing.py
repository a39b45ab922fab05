"""Telling a model which way to translate: by a prefix to the source, or by language tokens."""

from typing import Any

from mtgym.data.folder import parse_pair
from mtgym.data.huggingface import Framing
from mtgym.errors import MtgymError, require, unknown_name, warn

_LANGUAGE_NAMES = {
    "ar": "Arabic",
    "cs": "Czech",
    "de": "German",
    "en": "English",
    "es": "Spanish",
    "fi": "Finnish",
    "fr": "French",
    "hi": "Hindi",
    "it": "Italian",
    "ja": "Japanese",
    "ko": "Korean",
    "nl": "Dutch",
    "pl": "Polish",
    "pt": "Portuguese",
    "ro": "Romanian",
    "ru": "Russian",
    "sv": "Swedish",
    "tr": "Turkish",
    "uk": "Ukrainian",
    "zh": "Chinese",
}


def frame(
    model: Any, library: Any, pair: str | None, prefix: str | None, languages: str | None
) -> Framing:
    """Work out the framing, and set the languages of the library's tokenizer, if it has any."""
    if hasattr(library, "set_tgt_lang_special_tokens"):
        languages = _set_languages(library, languages or pair)
    else:
        require(languages is None, "This model has no language tokens. Leave --languages out.")
    if prefix is None:
        prefix = _default_prefix(model.config, library, pair)
    prefix = prefix if prefix.strip() else ""

    before, after = _around_text(library, "text")
    before += library(prefix.strip(), add_special_tokens=False)["input_ids"]
    generation = model.generation_config
    start = generation.decoder_start_token_id
    if start is None:
        start = getattr(model.config, "decoder_start_token_id", None)
    require(isinstance(start, int), "The model's configuration has no decoder_start_token_id.")
    # The model learned to write what its tokenizer puts before a target.
    forced, _ = _around_text(library, "text_target")
    if not forced and generation.forced_bos_token_id is not None:
        forced = [generation.forced_bos_token_id]
    return Framing(prefix, languages, before, after, [start, *forced])


def _around_text(library: Any, side: str) -> tuple[list[int], list[int]]:
    """The special tokens that the library puts before and after a source or a target."""
    whole, text = (
        library(**{side: "a"}, add_special_tokens=added)["input_ids"] for added in (True, False)
    )
    start = next(i for i in range(len(whole)) if whole[i : i + len(text)] == text)
    return whole[:start], whole[start + len(text) :]


def _set_languages(library: Any, languages: str | None) -> str:
    if languages is None:
        raise MtgymError("This model needs the direction, as in --pair en-de.")
    codes = languages.split("-")
    require(len(codes) == 2, f"Give two language codes, as in en-de. Got {languages!r}.")
    known = getattr(library, "lang_code_to_id", None) or [
        token for token in library.all_special_tokens if not token.startswith("<")
    ]
    spelled = {code.lower(): code for code in known}
    for code in codes:
        if code.lower() not in spelled:
            error = unknown_name("language", code, known)
            raise MtgymError(f"Give the model's own codes as --languages SOURCE-TARGET. {error}")
    source, target = (spelled[code.lower()] for code in codes)
    library.src_lang, library.tgt_lang = source, target
    library.init_kwargs.update(src_lang=source, tgt_lang=target)  # what `save_pretrained` writes
    return f"{source}-{target}"


def _default_prefix(config: Any, library: Any, pair: str | None) -> str:
    if config.model_type == "t5":
        return _t5_prefix(config, pair)
    source, target = parse_pair(pair) if pair else (None, None)
    if config.model_type != "marian":
        return ""
    if pair and (library.source_lang, library.target_lang) == (target, source):
        warn(f"The model translates {target}-{source}, but the pair is {pair}.")
    tokens = library.supported_language_codes
    require(
        not tokens or f">>{target}<<" in tokens,
        f"This model writes several languages. Give --prefix with one of {' '.join(tokens)}.",
    )
    return f">>{target}<< " if tokens else ""


def _t5_prefix(config: Any, pair: str | None) -> str:
    if pair is None:
        raise MtgymError("T5 needs its task: give --pair, as in en-de, or --prefix TEXT.")
    source, target = parse_pair(pair)
    tasks = getattr(config, "task_specific_params", None) or {}
    if prefix := tasks.get(f"translation_{source}_to_{target}", {}).get("prefix"):
        return prefix
    require(
        source in _LANGUAGE_NAMES and target in _LANGUAGE_NAMES,
        f"No prefix is known for {pair}. Give one, as in --prefix 'translate English to German: '.",
    )
    learned = [
        task.removeprefix("translation_").replace("_to_", "-")
        for task in tasks
        if task.startswith("translation_")
    ]
    if learned:
        warn(f"The model's configuration lists the pairs {', '.join(learned)}, and not {pair}.")
    return f"translate {_LANGUAGE_NAMES[source]} to {_LANGUAGE_NAMES[target]}: "
