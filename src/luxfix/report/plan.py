"""The report of a plan, for an installer to hand to a customer."""

from luxfix.planning import OrdinaryPlan, Plan
from luxfix.report import ordinary_plan
from luxfix.report import plan_charts as charts
from luxfix.report import plan_words as words
from luxfix.report.page import Page, Section
from luxfix.report.table import Table, centimetres, counted

_MOST_LISTED_LAMPS = 30


def plan_report(plan: Plan | OrdinaryPlan, name: str = "") -> Page:
    """The verdict, then the maps and what they assume. `name` is the room's."""
    scene, title = plan.scene, f"Positioning plan: {name}" if name else "Positioning plan"
    size = "{:g} × {:g} × {:g} m".format(*scene.size)
    subtitle = (
        f"{size}, {counted(len(scene.lamps), 'lamp')}, receiver at {plan.height_m:g} m. "
        "Calculated, not measured."
    )
    if isinstance(plan, OrdinaryPlan):
        sections = [
            Section("Verdict", [ordinary_plan.verdict(plan), ordinary_plan.outlook_table(plan)]),
            Section("Light", [ordinary_plan.light(plan), charts.illuminance_chart(plan)]),
        ]
        return Page(title=title, subtitle=subtitle, sections=sections)
    median_m = plan.accuracy.percentile_m(50)
    return Page(
        title=title,
        subtitle=subtitle,
        headlines=[
            (words.floor_share(plan.accuracy.share_within), f"floor within {words.target(plan)}, at best"),
            ("no sure fix" if median_m is None else f"{centimetres(median_m)} cm", "median error, at best"),
            (words.floor_share(plan.blocked.share_within), "with one lamp blocked"),
            (f"{plan.illuminance_lx.mean():,.0f} lux", "average light"),
        ],
        sections=[
            Section("Verdict", [*words.verdict(plan), words.CAUTION]),
            Section("Best possible error", [charts.error_chart(plan), words.accuracy_table(plan)]),
            *([Section("Shared channels", [charts.sharing_chart(plan)])] if plan.sharing else []),
            Section("How sure a fix can be", [charts.radius_chart(plan), words.radius_table(plan)]),
            Section("If a lamp is blocked or fails", [charts.blocked_chart(plan)]),
            Section("Light", [words.light(plan), charts.illuminance_chart(plan)]),
            Section(
                "What the receiver sees",
                [charts.view_chart(plan), charts.power_chart(plan), charts.snr_chart(plan)],
            ),
            Section("Assumptions", words.assumptions(plan)),
            *([Section("Lamps", [_lamp_table(plan)])] if len(scene.lamps) <= _MOST_LISTED_LAMPS else []),
        ],
    )


def _lamp_table(plan: Plan) -> Table:
    rows = [
        [lamp.name, *(f"{at:.2f}" for at in lamp.position), f"{lamp.power_w:.3g}", f"{lamp.flux_lm:,.0f}"]
        for lamp in plan.scene.lamps
    ]
    header = ["lamp", "x (m)", "y (m)", "height (m)", "optical power (W)", "lumens"]
    if channels := plan.scene.lamp_table().channels:
        return Table([*header, "channel"], [[*row, name] for row, name in zip(rows, channels, strict=True)])
    return Table(header, rows)
