"""The experiments of "AI-Based Positioning with Input Parameter Optimization in Indoor VLC Environments"."""

from luxfix.papers.study import Study
from luxfix.papers.wknn_dnn.data import simulate_data, write_data
from luxfix.papers.wknn_dnn.report import build_page
from luxfix.papers.wknn_dnn.trials import run_trials
from luxfix.report.page import Page


def reproduce(study: Study) -> Page:
    """Simulate the paper's room, run every trial, and write the data sets and tables."""
    data = simulate_data(study.quick)
    write_data(study, data)
    return build_page(study, data, run_trials(study, data))
