"""Writes a report's files."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from sublet.measure import figures, runs
from sublet.report import comparison, markdown, trial
from sublet.report.document import Chart, Section
from sublet_node.findings import refusal


def page(document: Section) -> str:
    loader = jinja2.PackageLoader("sublet.report", "")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return templates.get_template("page.html.j2").render(document=document, base64=b64encode)


def write(folders: Sequence[Path], out: Path) -> tuple[dict[str, Any], list[str]]:
    """The task's result, as JSON and as lines."""
    read, reports, lines = [], [], []
    for folder in folders:
        with runs.reading(folder):
            read.append(run := runs.Run(folder))
            reports.append(trial.of(run))
            lines += _results(run)
    name, document = ("report", reports[0]) if len(read) == 1 else ("comparison", comparison.of(read, reports))
    files: dict[str, bytes] = {}

    def keep(chart: Chart) -> str:
        files[file := f"{name}-chart-{len(files) + 1}.svg"] = chart.svg
        return file

    texts = {f"{name}.md": markdown.render(document, keep), f"{name}.html": page(document)}
    files |= {file: text.encode(errors="replace") for file, text in texts.items()}
    try:
        out.mkdir(parents=True, exist_ok=True)
        for file, content in files.items():
            (out / file).write_bytes(content)
    except OSError as error:
        raise refusal("bad-argument", f"The report cannot be written: {error}", "Give another --out.") from error
    written = {"markdown": str(out.resolve() / f"{name}.md"), "html": str(out.resolve() / f"{name}.html")}
    benchmarks = [
        {"run": run.name, "trial": each.name, "label": each.label, "no_gpu": run.is_lab, "results": each.phases}
        for run in read
        for each in run.measurements
    ]
    return {**written, "benchmarks": benchmarks}, [*lines, f"Report: {written['html']}"]


def _results(run: runs.Run) -> list[str]:
    lines = []
    for each in run.compared if len(run.trials) > 1 else [run.chief]:
        table = figures.aligned(figures.table(each.phases)) if each.phases else ["Nothing was measured."]
        lines += [f"{run.name}, {each.title}" + ", on the lab, with no GPU" * run.is_lab, *table]
    return lines
