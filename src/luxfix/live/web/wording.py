"""What `fit` and `update` say, for someone who has the page and no command line."""

import re
from collections.abc import Iterable
from pathlib import Path

_SENTENCE_END = re.compile(r"(?<=\.)\s+(?=[A-Z])")
_COMMAND_LINE = re.compile(r"(?<![\w-])--[a-z3]|\bluxfix [a-z]+")
# A sentence that has one of these gives way to the page's own advice. Any other with an option is left out.
_ADVICE = {
    "--anchor": "For the building's frame, mark two measured points far apart.",
    "--any-level": "If that is to stay, press Calibrate.",
    "--retire": "If they are gone for good, start luxfix with a lamp table that lacks them, and no model.",
    "x and y for four rows": "Mark four measured points near the corners, or tick a drive that has them.",
    "their names and their unit": "If lamps were moved, mark two measured points far apart.",
    "in the first row alone": "Or start luxfix with a lamp table, log the wheels, and mark the start.",
    "Check the receiver's height": "Under Height, enter how far the photodiode is above the floor.",
    "to a Tracker": "Send the wheels' distance and turn_deg with the readings.",
    "points off the line": "Mark a measured point off the line.",
    "their table with --lamps": "If the lamps have changed that much, press Calibrate.",
}
_PHRASES = {
    "measure x and y at two more points": "mark two more measured points",
    ", or log the wheels as distance and turn_deg": "",
    "Measure a second point": "Mark a second measured point",
    "The anchors do not match the drive": "The drive does not match the model in use",
    "the survey points are all on one line": "the drive is all on one line",
    "Add points off it": "Record a drive over the rest of the floor",
    "fit again": "press Calibrate",
    "run luxfix health": "record a drive and press Update",
    "Give only the rows that were logged since": "Under Update, tick only the drives recorded since",
}


def without_paths(text: str, folder: Path, scratch: Path) -> str:
    """With drives called by their names, and the temporary files by what they hold."""
    held = {"lamps.csv": "the lamp table", "scene.toml": "the scene", "old.lfx": "the model in use"}
    for name, words in (
        held | {"receiver.csv": "the receiver's table", "map.yaml": "the floor plan"}
    ).items():
        text = text.replace(str(scratch / name), words)
    return text.replace(str(folder / "drive-"), "drive-")


def for_the_page(text: str) -> str:
    """A line whose advice names the page's controls."""
    sentences = []
    for sentence in _SENTENCE_END.split(text.removeprefix("Warning: ")):
        advice = next((own for cue, own in _ADVICE.items() if cue in sentence), "")
        if advice or not _COMMAND_LINE.search(sentence):
            sentences.append(advice or sentence)
    return re.sub(r"^[a-z]+(?= )", lambda word: word[0].capitalize(), in_page_words(" ".join(sentences)))


def in_page_words(text: str) -> str:
    for phrase, own in _PHRASES.items():
        text = text.replace(phrase, own)
    return text


def sorted_findings(findings: Iterable[str]) -> tuple[list[str], list[str]]:
    """The warnings and the other sentences of a model's findings. Its table of lamps is on the map."""
    warnings: list[str] = []
    notes: list[str] = []
    for line in findings:
        if line.endswith(".") and not line.startswith("...") and (plain := for_the_page(line)):
            (warnings if line.startswith("Warning") else notes).append(plain)
    return warnings, notes
