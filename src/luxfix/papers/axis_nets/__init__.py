"""The experiments of the paper behind `axis-nets`, whose title is in `published`."""

from luxfix.papers.axis_nets.data import simulate_data, write_data
from luxfix.papers.axis_nets.report import build_page
from luxfix.papers.axis_nets.trials import run_trials
from luxfix.papers.study import Study
from luxfix.report.page import Page


def reproduce(study: Study) -> Page:
    """Simulate the paper's room, run every trial, and write the data sets and tables."""
    data = simulate_data(study.quick)
    write_data(study, data)
    return build_page(study, data, run_trials(study, data))
