"""The twin beside every other method, from short surveys of the measured sites."""

import logging

from common import public

import luxfix
from luxfix.methods.registry import method_names

SURVEYS = {
    "lobby": "survey_16.csv",
    "lab": "survey_16.csv",
    "dense": "survey_16.csv",
    "dense/nine_channels": "survey_50.csv",
}

logging.getLogger("luxfix").setLevel(logging.ERROR)
for site, survey in SURVEYS.items():
    folder, medians = public(site), {}
    for method in method_names():
        try:
            locator = luxfix.fit(folder / survey, lamps=folder / "lamps.csv", method=method)
        except luxfix.InputError:  # trilateration takes no shared channels
            continue
        medians[method] = 100 * luxfix.evaluate(locator, folder / "test.csv").scores.median_m
    ranked = sorted(medians, key=medians.get)
    print(f"{site}, median cm:", ", ".join(f"{name} {medians[name]:.2f}" for name in ranked), flush=True)
