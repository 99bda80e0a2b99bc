"""What a benchmark sends. The defaults are the reference trial's."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from sublet.trial.loading import problems as problems
from sublet.trial.values import Section
from sublet_node.bench import passes
from sublet_node.findings import Finding, Refusal


def _whole(value: Any) -> Any:
    if isinstance(value, bool) or not str(value).removeprefix("-").isdecimal():
        raise ValueError(f"give a whole number, not {value!r}")
    return int(value)


Count = Annotated[int, BeforeValidator(_whole), Field(ge=1)]
# A thread and a socket for each, within a process's usual 1,024 open files.
Concurrency = Annotated[Count, Field(le=512)]


class Protocol(Section):
    concurrency: Concurrency = Field(default=4, description="The streams that begin together in each pass.")
    prompt_tokens: Count = Field(
        default=passes.PROMPT_TOKENS, description="Each prompt is prose, cut to this length by the server's tokenizer."
    )
    output_tokens: Count = Field(
        default=passes.OUTPUT_TOKENS, description="Each answer's length. The model is not allowed to stop sooner."
    )
    passes: Annotated[Count, Field(le=1000)] = Field(default=2, description="How often the streams are sent.")

    def load(self, streams: int) -> dict[str, int]:
        return {"streams": streams, "prompt_tokens": self.prompt_tokens, "output_tokens": self.output_tokens}

    def schedule(self) -> Iterator[tuple[str, int, dict[str, int]]]:
        """Phase, pass and load. The cold request is not here: only the server's start can send it."""
        yield "warm", 1, self.load(1)
        for number in range(1, self.passes + 1):
            yield "load", number, self.load(self.concurrency)


def checked(settings: Any) -> Protocol:
    try:
        return Protocol.model_validate(settings)
    except ValidationError as error:
        fix = "Correct it; invoke --help trial.bench lists the settings."
        raise Refusal(*(Finding("bad-argument", problem, fix) for problem in problems(error))) from error
