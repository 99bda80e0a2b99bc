"""Run by the trial's interpreter: does what `vllm serve` does before it loads weights, and takes no GPU's memory."""

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# The residents are still on the GPUs, and importing a model's class may want a little of one.
NO_ROOM = ("out of memory", "busy or unavailable")

report: dict[str, Any] = {"errors": [], "unasked": [], "attention": []}


class Logged(logging.Handler):
    """vLLM logs why a model's class could not be imported, and then raises an error that does not say."""

    causes: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:
            self.causes.append(str(record.exc_info[1]).strip().rpartition("\n")[2])


def words_of(error: Exception) -> str:
    if hasattr(error, "errors"):  # pydantic's own text repeats the whole input.
        return "; ".join(" ".join(map(str, [*each["loc"], each["msg"]])) for each in error.errors())
    return str(error.args[0]) if isinstance(error, KeyError) else f"{type(error).__name__}: {error}"


@contextmanager
def asking(what: str) -> Iterator[None]:
    Logged.causes.clear()
    try:
        yield
    except Exception as error:
        trace = error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        # Raised here and not inside vLLM, it only says that this release has another interface.
        is_ours = bool(trace and trace.tb_frame.f_globals is globals())
        has_moved = is_ours and isinstance(error, (AttributeError, ImportError, TypeError))
        said = " ".join(" ".join([words_of(error), *Logged.causes]).split())
        report["unasked" if has_moved or any(each in said for each in NO_ROOM) else "errors"].append(f"{what}: {said}")


def parsers(args: Any) -> None:
    if args.tool_call_parser:
        with asking("tool-call-parser"):
            from vllm.tool_parsers import ToolParserManager as Tools

            if args.tool_parser_plugin:
                Tools.import_tool_parser(args.tool_parser_plugin)
            among(args.tool_call_parser, Tools.list_registered())
    if args.reasoning_parser:
        with asking("reasoning-parser"):
            from vllm.reasoning import ReasoningParserManager as Reasoning

            if args.reasoning_parser_plugin:
                Reasoning.import_reasoning_parser(args.reasoning_parser_plugin)
            among(args.reasoning_parser, Reasoning.list_registered())


def among(name: str, known: list[str]) -> None:
    if name not in known:
        raise KeyError(f"{name} not found. Available parsers: {', '.join(sorted(known))}")


def template(given: str, tokenizer: Any) -> None:
    """Only its syntax is judged: what it makes of a message depends on the message."""
    import jinja2

    if os.path.isfile(given):
        with open(given, encoding="utf-8") as file:
            given = file.read()
    elif "{" not in given:  # the name of one that comes with vLLM
        return
    try:
        tokenizer.apply_chat_template([{"role": "user", "content": "Hello"}], chat_template=given, tokenize=False)
    except jinja2.TemplateSyntaxError as error:
        raise KeyError(f"line {error.lineno}: {error.message}") from error
    except Exception:
        return


def adapter(path: str, config: Any) -> None:
    from vllm.lora.peft_helper import PEFTHelper

    if not config.lora_config:
        raise KeyError("it needs enable-lora: true")
    PEFTHelper.from_local_dir(path, config.model_config.max_model_len).validate_legal(config.lora_config)


def attention(config: Any) -> dict[str, Any]:
    """What FlashInfer's kernel is compiled for."""
    model = config.model_config
    return {
        "dtype": str(model.dtype).removeprefix("torch."),
        "cache": config.cache_config.cache_dtype,
        "head_size": None if model.use_mla else model.get_head_size(),
        "windowed": bool(model.get_sliding_window()),
        "capped": bool(getattr(model.hf_text_config, "attn_logit_softcapping", None)),
    }


def validate(words: list[str]) -> None:
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.usage.usage_lib import UsageContext
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    def complain(_: Any, message: str) -> None:
        raise KeyError(message)

    logging.getLogger("vllm").addHandler(Logged())
    FlexibleArgumentParser.error = complain
    ServeSubcommand().subparser_init((parser := FlexibleArgumentParser()).add_subparsers(dest="subparser"))
    args = parser.parse_args(words[1:])
    args.model = args.model_tag
    parsers(args)
    config = AsyncEngineArgs.from_cli_args(args).create_engine_config(UsageContext.OPENAI_API_SERVER)
    with asking("the tokenizer"):
        from vllm.renderers import renderer_from_config

        tokenizer = renderer_from_config(config).tokenizer
        if args.chat_template and tokenizer is not None:
            with asking("chat-template"):
                template(args.chat_template, tokenizer)
    for each in args.lora_modules or []:
        with asking(f"the LoRA {each.name}"):
            adapter(each.path, config)
    report["attention"].append(attention(config))


if __name__ == "__main__":
    os.environ |= {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}
    for command in json.loads(sys.argv[1]):
        with asking("its configuration"):
            validate(command)
    print(json.dumps(report))
