"""Whether a serial line can carry the samples."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from time import monotonic

from luxfix.arrays import Floats
from luxfix.errors import InputError

_BITS_A_BYTE = 10  # with its start and stop bits
_BAUD_RATES = (9600, 19_200, 57_600, 115_200, 230_400, 460_800, 921_600, 2_000_000, 3_000_000, 12_000_000)
_HEADROOM = 1.1  # samples grow a digit in brighter light
_TIMED_S = 1.0
_LEAST_SAMPLES = 50  # that show how many bytes one takes


def within_capacity(
    arrivals: Iterable[bytes],
    decode: Callable[[Iterable[bytes]], Iterator[Floats]],
    rate_hz: float,
    baud: int,
    source: str,
) -> Iterator[Floats]:
    """The decoded samples, unless they need more than the line carries.

    Boards with USB of their own ignore the baud rate. So samples that should not fit are held back and timed,
    and are refused only if they do come too slowly.
    """
    capacity, size = baud / _BITS_A_BYTE, 0

    def counted() -> Iterator[bytes]:
        nonlocal size
        for arrival in arrivals:
            size += len(arrival)
            yield arrival

    runs = decode(counted())
    held = list(islice(filter(len, runs), 1))  # a greeting, and what had queued up, are not timed
    size, count, start = 0, 0, monotonic()
    for run in runs:
        held.append(run)
        if (count := count + len(run)) < _LEAST_SAMPLES:
            continue
        needed, elapsed = rate_hz * size / count, monotonic() - start
        if needed > capacity:
            if size > min((needed + capacity) / 2, _HEADROOM * capacity) * max(elapsed, _TIMED_S):
                break  # faster than the baud rate allows
            if elapsed < _TIMED_S:
                continue
            as_text = size > 2.5 * count and run.ndim == 1  # several photodiodes cannot send binary
            enough = next((rate for rate in _BAUD_RATES if rate >= _HEADROOM * _BITS_A_BYTE * needed), None)
            raise InputError(
                f"{source}: {rate_hz:g} samples a second of {size / count:.1f} bytes do not fit {baud} baud, "
                f"and only {count / elapsed:.0f} arrive. "
                + (f"Set the board and --baud to {enough}" if enough else "Lower the rate")
                + (", or send two bytes a sample and give --raw uint16." if as_text else ".")
            )
        yield from held
        held = []
        if elapsed > _TIMED_S:
            size, count, start = 0, 0, monotonic()
    yield from held
    yield from runs
