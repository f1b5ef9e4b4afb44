"""The table and the charts that each kind of result shows of itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from luxfix.calibration.health import Health
from luxfix.errors import InputError, suggest
from luxfix.evaluation.comparison import Comparison
from luxfix.evaluation.scoring import Evaluation
from luxfix.methods.locator import Locator
from luxfix.planning import OrdinaryPlan, Plan
from luxfix.planning.layouts import Proposal
from luxfix.planning.stops import Stops
from luxfix.records import Fixes, Survey
from luxfix.report import (
    accuracy,
    layouts,
    ordinary_plan,
    plan_charts,
    plan_words,
    score_tables,
    site,
    stops,
    sweep,
)
from luxfix.report.chart import Chart
from luxfix.report.error_charts import fixes_chart
from luxfix.report.health import health_chart
from luxfix.report.health_table import health_table
from luxfix.report.names import SIGNALS_NAME
from luxfix.report.signal_chart import signal_maps
from luxfix.report.table import Table
from luxfix.sweeps.results import Sweep

_NO_TABLE = Table([], [])  # a record shows its own rows


@dataclass(frozen=True)
class View:
    """The first chart is the main one. Each is drawn only when it is asked for."""

    table: Table
    charts: Mapping[str, Callable[[], Chart]]

    def chart(self, name: str | None) -> Chart:
        if name is not None and name not in self.charts:
            raise InputError(f"There is no chart {name!r}. {suggest(name, self.charts)}")
        return self.charts[name or next(iter(self.charts))]()


def view_of(result: object) -> View:
    match result:
        case Evaluation():
            return View(
                score_tables.evaluation_table(result), accuracy.evaluation_charts(result, result.lamps)
            )
        case Comparison():
            return View(score_tables.comparison_table(result), accuracy.comparison_charts(result))
        case Sweep():
            return View(sweep.sweep_table(result), {"medians": partial(sweep.medians_chart, result)})
        case Plan():
            charts = {name: partial(chart, result) for name, chart in plan_charts.by_name(result).items()}
            return View(plan_words.accuracy_table(result), charts)
        case OrdinaryPlan():
            light = partial(plan_charts.illuminance_chart, result)
            return View(ordinary_plan.outlook_table(result), {"illuminance": light})
        case Proposal():
            return View(layouts.proposal_table(result), {"layout": partial(layouts.proposal_chart, result)})
        case Stops():
            return View(stops.stops_table(result), {"stops": partial(stops.stops_chart, result)})
        case Locator():
            return View(site.lamps_table(result), {"map": partial(site.site_chart, result)})
        case Health():
            return View(health_table(result), {"health": partial(health_chart, result, result.floor_plan)})
        case Fixes():
            return View(_NO_TABLE, {"fixes": partial(fixes_chart, result)})
        case Survey():
            return View(_NO_TABLE, {SIGNALS_NAME: partial(signal_maps, result, None)})
    raise TypeError(f"A {type(result).__name__} has no view.")
