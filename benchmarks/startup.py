"""How long the help and one fix take, beside importing pandas and Numba. Each is a new process."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from common import best_times

import luxfix
from luxfix.channel import random_poses

FOLDER = tempfile.TemporaryDirectory()
MODEL, READING = Path(FOLDER.name, "site.lfx"), Path(FOLDER.name, "reading.csv")
office = luxfix.preset("office")
survey = luxfix.simulate(office, random_poses(office, 30, seed=0)[0], seed=0)
luxfix.fit(survey, lamps=office.lamp_table()).save(MODEL)
survey.to_frame()[:1].to_csv(READING, index=False)

COMMANDS = {
    "luxfix --help": ["-m", "luxfix", "--help"],
    "one fix": ["-m", "luxfix", "locate", MODEL, READING],
    "the imports": ["-c", "import pandas, numba"],
    "Python alone": ["-c", "pass"],
}

run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
calls = [partial(run, [sys.executable, *arguments]) for arguments in COMMANDS.values()]
seconds = dict(zip(COMMANDS, best_times(*calls, rounds=11), strict=True))
for name, taken in seconds.items():
    print(f"{name:14} {1000 * taken:5.0f} ms  {taken / seconds['the imports']:.2f} of the imports")
