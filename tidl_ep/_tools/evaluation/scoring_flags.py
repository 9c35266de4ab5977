"""The flags that say how to score, and the question that is asked when they leave it open."""

import re
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

from rich.console import Console
from rich.prompt import Prompt
from typer import Option

from ..._drawing.svg import printable
from .grader import Scoring
from .layouts import AmbiguousLayoutError

Result = TypeVar("Result")


def _flag(metavar: str, help_text: str) -> Any:
    return Option(metavar=metavar, help=help_text, rich_help_panel="Scoring")


LabelsFlag = Annotated[
    Path | None, _flag("PATH", "Class folders, a list, COCO's JSON, or a folder of YOLO's labels, VOC's or masks.")
]
MaxLossFlag = Annotated[float | None, _flag("POINTS", "How far the score may fall below that of float.")]


def scoring_of(
    layout: Annotated[str | None, _flag("NAME[:OUTPUT]", "The form of the outputs, if they do not show it.")] = None,
    decoder: Annotated[str | None, _flag("FILE.py:FUNCTION", "Reads the outputs instead.")] = None,
    classes: Annotated[Path | None, _flag("FILE", "The names of the model's classes, in order.")] = None,
    label_map: Annotated[str | None, _flag("N|FILE", "A number to add to the labels, or each label's class.")] = None,
    min_score: Annotated[float, _flag("S", "Weaker boxes are dropped.")] = Scoring.min_score,
    nms_iou: Annotated[float, _flag("IOU", "Of raw boxes that overlap more, the best is kept.")] = Scoring.nms_iou,
) -> Scoring:
    is_number = label_map is not None and re.fullmatch(r"[-+]?\d{1,9}", label_map)
    return Scoring(layout, decoder, classes, int(label_map or 0) if is_number else label_map, min_score, nms_iou)


def asking(work: Callable[[Scoring], Result], scoring: Scoring) -> Result:
    """Does the work. If the layout is ambiguous and someone is there, it asks and starts again."""
    try:
        return work(scoring)
    except AmbiguousLayoutError as error:
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            raise
        console, choices = Console(stderr=True, markup=False, highlight=False), list(error.choices)
        console.print(printable(f"{error.question[0].upper()}{error.question[1:]}. --layout saves this question."))
        for number, (choice, meaning) in enumerate(error.choices.items(), 1):
            console.print(printable(f"  {number}  {choice}: {meaning}"))
        try:
            reply = Prompt.ask("Which is it", console=console, choices=[str(n + 1) for n in range(len(choices))])
        except EOFError:
            raise error from None
    return work(replace(scoring, layout=choices[int(reply) - 1]))
