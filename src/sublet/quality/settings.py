"""What a recording is made of."""

import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError

from sublet.measure.protocol import Count, problems
from sublet.trial.values import Location, Section
from sublet_node import reading
from sublet_node.findings import Finding, Refusal, refusal

MOST_BYTES = 4 << 20


class Settings(Section):
    positions: Annotated[Count, Field(ge=32, le=100_000)] = Field(
        default=400, description="About how many tokens are compared. More take longer, and make the verdict surer."
    )
    prompts: Location | None = Field(
        default=None,
        description="A text file with a prompt on each line, or a `.jsonl` file whose lines have `prompt`. "
        "By default, sublet's own.",
    )

    def texts(self) -> list[str]:
        path = self.prompts or Path(__file__).with_name("passages.jsonl")
        try:
            content = reading.whole(path, MOST_BYTES).decode("utf-8-sig")
        except (OSError, ValueError) as error:
            message = f"{path} cannot be read: {getattr(error, 'strerror', error)}"
            raise refusal("bad-argument", message, "Give the prompts as UTF-8 text.") from error
        lines = [
            (number, line.strip())
            for number, line in enumerate(content.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
        ]
        found = [_prompt(path, *each) if path.suffix.lower() == ".jsonl" else each[1] for each in lines if each[1]]
        if not found or "\0" in content:
            raise refusal("bad-argument", f"{path} has no prompt in UTF-8", "Put one on each line.")
        return found


def _prompt(path: Path, number: int, line: str) -> str:
    try:
        if isinstance(text := json.loads(line)["prompt"], str) and text.strip():
            return text
    except (LookupError, RecursionError, TypeError, ValueError):
        pass
    raise refusal("bad-argument", f"Line {number} of {path} is not a prompt", 'Write each as {"prompt": "TEXT"}.')


def checked(given: Any) -> Settings:
    try:
        (wanted := Settings.model_validate(given)).texts()
    except ValidationError as error:
        fix = "Correct it; invoke --help trial.quality lists the settings."
        raise Refusal(*(Finding("bad-argument", problem, fix) for problem in problems(error))) from error
    return wanted
