"""The figures of an impulse response, for people and for programs."""

from typing import Any

from luxfix.channel.impulse import ImpulseResponse
from luxfix.report.table import MISSING, Table, counted

_ROWS = {  # the label, and the factor to its unit
    "received_w": ("received power, uW", 1e6),
    "first_arrival_s": ("first arrival, ns", 1e9),
    "mean_delay_s": ("mean delay, ns", 1e9),
    "delay_spread_s": ("RMS delay spread, ns", 1e9),
    "mean_delay_by_power_s": ("mean delay by power, ns", 1e9),
    "delay_spread_by_power_s": ("RMS delay spread by power, ns", 1e9),
    "bandwidth_hz": ("-3 dB bandwidth, MHz", 1e-6),
}


def _figures(response: ImpulseResponse) -> dict[str, float | None]:
    return {
        "received_w": float(response.power_w.sum()),
        "first_arrival_s": response.first_arrival_s,
        "mean_delay_s": response.mean_delay_s(),
        "delay_spread_s": response.delay_spread_s(),
        "mean_delay_by_power_s": response.mean_delay_s(1),
        "delay_spread_by_power_s": response.delay_spread_s(1),
        "bandwidth_hz": response.bandwidth_hz,
    }


def impulse_figures(response: ImpulseResponse) -> dict[str, Any]:
    """Every figure in SI units, as JSON takes them."""
    return _figures(response) | {
        "reflections": _figures(response.reflections),
        "bin_s": response.bin_s,
        "by_bounce_w": response.power_w.tolist(),
    }


def impulse_table(response: ImpulseResponse) -> Table:
    columns = _figures(response), _figures(response.reflections)
    rows = [
        [label, *(MISSING if (value := column[key]) is None else f"{value * unit:.4g}" for column in columns)]
        for key, (label, unit) in _ROWS.items()
    ]
    notes = [
        f"{counted(len(response.gains) - 1, 'bounce')}, in bins of {response.bin_s * 1e9:g} ns. "
        "Delays are weighted by h squared, or where it says so by power (h)."
    ]
    if response.power_w[0]:
        notes.append("The line of sight fills one bin, so its weight in h squared grows as the bins narrow.")
    if not response.gains.any():
        notes.append("No light from this lamp reaches the receiver.")
    elif columns[0]["bandwidth_hz"] is None:
        notes.append(
            f"There is no bandwidth: up to {response.highest_hz / 1e6:.4g} MHz, the most that these bins "
            "resolve, the response never falls by 3 dB."
        )
    return Table(["", "all light", "reflections alone"], rows, notes)
