"""Telling a model which way to translate: by a prompt, a prefix or language tokens."""

from typing import Any

from mtgym.data.folder import parse_pair
from mtgym.data.huggingface import SOURCE, Framing
from mtgym.errors import MtgymError, require, unknown_name, warn
from mtgym.models.huggingface.languages import excludes, language_name, short_code

_INSTRUCTION = "Translate this from {} to {}. Answer with the translation alone.\n\n"


def checked_prompt(prompt: str | None, prefix: str | None) -> str | None:
    """The template, with a line break for each `\\n`, which a shell leaves as two characters."""
    if prompt is None:
        return None
    require(prefix is None, "Give --prompt or --prefix, not both.")
    require(
        SOURCE in prompt,
        f"The prompt must hold {SOURCE} where the source goes, as in "
        f"'Spanish: {SOURCE}\\nEnglish:'. Got {prompt!r}.",
    )
    return prompt.replace("\\n", "\n")


def frame_causal(model: Any, library: Any, pair: str | None, prompt: str | None) -> Framing:
    require(library.eos_token_id is not None, "The model's tokenizer has no end token.")
    prompt = prompt or _default_prompt(library, pair)
    # A chat template writes the start token itself.
    start, _ = _around_text(library, "text")
    if prompt.startswith(tuple(library.all_special_tokens)):
        start = []
    stops = model.generation_config.eos_token_id
    stops = [stops] if isinstance(stops, int) else list(stops or ())
    return Framing("", None, start, [], [], prompt, stops)


def frame(
    model: Any,
    library: Any,
    pair: str | None,
    prefix: str | None,
    languages: str | None,
    prompt: str | None,
) -> Framing:
    """An encoder-decoder's framing. It sets the languages of the library's tokenizer, if any."""
    has_languages = hasattr(library, "set_tgt_lang_special_tokens")
    if has_languages:
        languages = _set_languages(library, languages, pair)
    else:
        require(languages is None, "This model has no language tokens. Leave --languages out.")
    if model.config.model_type == "marian" and pair:
        _check_direction(library, pair)
    suffix = ""
    if prompt is not None:
        require(prompt.count(SOURCE) == 1, f"An encoder-decoder's prompt takes {SOURCE} once.")
        prefix, suffix = prompt.split(SOURCE)
    if prefix is None:
        prefix = _default_prefix(model.config, library, pair)
    prefix = prefix if prefix.strip() else ""

    before, after = _around_text(library, "text")
    before += library(prefix.strip(), add_special_tokens=False)["input_ids"]
    after = library(suffix, add_special_tokens=False)["input_ids"] + after
    generation = model.generation_config
    start = generation.decoder_start_token_id
    if start is None:
        start = getattr(model.config, "decoder_start_token_id", None)
    # The model learned to write what its tokenizer puts before a target.
    forced, closing = _around_text(library, "text_target")
    if has_languages and not forced:
        # These tokenizers put the language last. mBART starts from it, and NLLB writes it first.
        if model.config.model_type in ("mbart", "plbart"):
            start = closing[-1]
        else:
            forced = closing[-1:]
    elif not forced and generation.forced_bos_token_id is not None:
        forced = [generation.forced_bos_token_id]
    require(isinstance(start, int), "The model's configuration has no decoder_start_token_id.")
    return Framing(prefix, languages, before, after, [start, *forced], prompt)


def _default_prompt(library: Any, pair: str | None) -> str:
    if pair is None:
        raise MtgymError("A language model needs its task: give --pair, as in en-de, or --prompt.")
    source, target = map(language_name, parse_pair(pair))
    require(
        None not in (source, target),
        f"No prompt is known for {pair}. Give one, as in --prompt 'Welsh: {SOURCE}\\nEnglish:'.",
    )
    if not library.chat_template:
        return f"{source}: {SOURCE}\n{target}:"
    asked = [{"role": "user", "content": _INSTRUCTION.format(source, target) + SOURCE}]
    return library.apply_chat_template(
        asked, tokenize=False, add_generation_prompt=True, enable_thinking=False
    )


def _around_text(library: Any, side: str) -> tuple[list[int], list[int]]:
    """The special tokens that the library puts before and after a source or a target."""
    whole, text = (
        library(**{side: "a"}, add_special_tokens=added)["input_ids"] for added in (True, False)
    )
    start = next(i for i in range(len(whole)) if whole[i : i + len(text)] == text)
    return whole[:start], whole[start + len(text) :]


def _set_languages(library: Any, languages: str | None, pair: str | None) -> str:
    if languages is None and pair is None:
        raise MtgymError("This model needs the direction, as in --pair en-de.")
    codes = languages.split("-") if languages else [*map(short_code, parse_pair(str(pair)))]
    require(len(codes) == 2, f"Give two language codes, as in en-de. Got {languages!r}.")
    known = getattr(library, "lang_code_to_id", None) or [
        token for token in library.all_special_tokens if not token.startswith("<")
    ]
    # mBART has one region for each language, so that de is enough for de_DE.
    spelled = {code[:2]: code for code in known if code[2:3] == "_" and code[0] != "_"}
    spelled |= {code.lower(): code for code in known}
    for code in codes:
        if code.lower() not in spelled:
            error = unknown_name("language", code, known)
            raise MtgymError(f"Give the model's own codes as --languages SOURCE-TARGET. {error}")
    source, target = (spelled[code.lower()] for code in codes)
    library.src_lang, library.tgt_lang = source, target
    library.init_kwargs.update(src_lang=source, tgt_lang=target)  # what `save_pretrained` writes
    return f"{source}-{target}"


def _check_direction(library: Any, pair: str) -> None:
    declared = [getattr(library, side, None) for side in ("source_lang", "target_lang")]
    if any(map(excludes, declared, parse_pair(pair))):
        warn(f"The model translates {declared[0]}-{declared[1]}, but the pair is {pair}.")


def _default_prefix(config: Any, library: Any, pair: str | None) -> str:
    if config.model_type == "t5":
        return _t5_prefix(config, pair)
    if config.model_type != "marian":
        return ""
    target = parse_pair(pair)[1] if pair else None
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
    names = language_name(source), language_name(target)
    require(
        None not in names,
        f"No prefix is known for {pair}. Give one, as in --prefix 'translate English to German: '.",
    )
    learned = [
        task.removeprefix("translation_").replace("_to_", "-")
        for task in tasks
        if task.startswith("translation_")
    ]
    if learned:
        warn(f"The model's configuration lists the pairs {', '.join(learned)}, and not {pair}.")
    return f"translate {names[0]} to {names[1]}: "
