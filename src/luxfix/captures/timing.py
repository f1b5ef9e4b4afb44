"""A capture, and what its times say of its rate and of lost samples."""

import logging
from dataclasses import dataclass

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.captures.tolerances import MOST_RATE_ERROR
from luxfix.errors import InputError
from luxfix.records import Photodiodes

log = logging.getLogger(__name__)

_CHUNK = 1 << 16


@dataclass(frozen=True, eq=False)
class Capture:
    """Evenly spaced samples, as `read_capture` returns them.

    Attributes
    ----------
    samples : ndarray (samples,) or (samples, photodiodes)
        In the converter's own unit. NaN is a garbled or lost sample.
    rate_hz : float or None
        The sampling rate, if the file gives it.
    source : str
        What error messages call the capture.
    rate_error : float
        The relative uncertainty of the rate, where it comes from coarse timestamps.
    rate_is_assumed : bool
        The rate comes from times with no unit, which were taken as seconds.
    adc_range : (float, float) or None
        The values at which samples clip, if the file gives them.
    receiver : Photodiodes or None
        The file's own names for several photodiodes, if no table was given. Their poses mean nothing.
    """

    samples: Floats
    rate_hz: float | None = None
    source: str = "the capture"
    rate_error: float = 0.0
    rate_is_assumed: bool = False
    adc_range: tuple[float, float] | None = None
    receiver: Photodiodes | None = None

    def chunks(self) -> list[Floats]:
        """The samples in runs, to show progress by."""
        return np.split(self.samples, range(_CHUNK, len(self.samples), _CHUNK))


def agreed_rate(capture: Capture, rate_hz: float | None) -> float:
    """The rate given, or the capture's own. The first may refine the second by 1%, for a clock's error."""
    own = capture.rate_hz
    if rate_hz is None:
        if own is None or capture.rate_error > MOST_RATE_ERROR:
            known = "unknown" if own is None else f"only roughly known, as {own:.3g} Hz"
            raise InputError(f"The sample rate of {capture.source} is {known}. Give it with --rate HZ.")
        return own
    if (
        own
        and not capture.rate_is_assumed
        and not abs(rate_hz / own - 1) <= MOST_RATE_ERROR + capture.rate_error
    ):
        lost = (
            ", unless the link lost samples: then record again at a higher baud rate" if own < rate_hz else ""
        )
        raise InputError(
            f"{capture.source} was recorded at {own:.5g} Hz, not {rate_hz:g}. Leave out --rate{lost}."
        )
    return rate_hz


def timed_capture(samples: Floats, times: Floats, unit_s: float | None, source: str) -> Capture:
    """Samples with the rate of their times, and with NaN for those that the times show to be missing.

    Without a unit, whole numbers are a count, and give no rate.
    """
    steps = np.diff(times)
    if len(steps) < 2 or not (steps >= 0).all() or times[0] == times[-1]:
        return Capture(samples, source=source)
    places, error = np.arange(len(times)), 0.0
    if steps.min() > np.median(steps) / 2:  # the sampler's own clock
        places = places + np.cumsum([0, *_missing(steps)])
    else:  # rounded, or stamped as the samples arrived in batches
        error = 2 * steps.max() / (times[-1] - times[0]) / np.sqrt(np.count_nonzero(steps))
    if lost := int(places[-1] + 1 - len(samples)):
        first = int(np.argmax(np.diff(places) > 1)) + 1
        if not 0 < lost <= len(samples):
            raise InputError(
                f"{source} has more gaps than samples, the first after sample {first:,}. Split it there."
            )
        log.warning("%s lacks %d samples, the first after sample %d.", source, lost, first)
        samples, present = np.full((len(samples) + lost, *samples.shape[1:]), np.nan), samples
        samples[places] = present
    if unit_s is None and (times % 1 == 0).all():
        return Capture(samples, source=source)
    period = np.cov(places, times - times[0])[0, 1] / np.var(places, ddof=1) * (unit_s or 1)
    return Capture(samples, float(f"{1 / period:.7g}"), source, error, rate_is_assumed=unit_s is None)


def _missing(steps: Floats) -> Ints:
    """How many samples each step of time leaves out."""
    missing = np.round(steps / np.median(steps)).clip(1, 1e12).astype(int) - 1
    gaps = np.flatnonzero(missing)
    # Times in whole milliseconds skip one at even intervals if the rate is a little under 1,000 Hz.
    is_rounding = len(gaps) > 2 and missing.max() == 1 and np.ptp(np.diff(gaps)) <= 1
    return np.asarray(np.zeros_like(missing) if is_rounding else missing)
