"""How long `luxfix --help` takes, beside importing pandas. Each is a new process, with a warm disk cache."""

import subprocess
import sys
from functools import partial

from common import best_times

COMMANDS = {
    "luxfix --help": ["-m", "luxfix", "--help"],
    "import pandas": ["-c", "import pandas"],
    "Python alone": ["-c", "pass"],
}

run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
calls = [partial(run, [sys.executable, *arguments]) for arguments in COMMANDS.values()]
seconds = dict(zip(COMMANDS, best_times(*calls, rounds=11), strict=True))
for name, taken in seconds.items():
    print(f"{name:14} {1000 * taken:5.0f} ms  {taken / seconds['import pandas']:.2f} of the import of pandas")
