"""The spectrum of a receiver's latest samples."""

from typing import Any

import numpy as np

from luxfix.live.messages import Window

_POINTS = 600  # about one for each pixel
_BEYOND_TONES = 2.5  # times the highest tone is shown, which takes in its second harmonic
_LONGEST = 1 << 16  # samples: a longer transform would take time from the fixes
_DEEPEST = 1e-6  # of the strongest line


def spectrum_of(window: Window) -> dict[str, Any] | None:
    """Amplitudes under a Hann taper, in dB of the samples' unit. Of several photodiodes, the strongest."""
    samples = window.samples[-_LONGEST:]
    known = np.isfinite(samples)
    if not known.any(axis=0).all():
        return None
    taper = np.hanning(len(samples) + 2)[1:-1, None]
    swings = np.where(known, samples - samples.mean(axis=0, where=known), 0.0)
    amplitudes = 2 * np.abs(np.fft.rfft(swings * taper, axis=0)).max(axis=1) / taper.sum()
    top = min(window.rate_hz / 2, _BEYOND_TONES * max(window.tones_hz.values(), default=np.inf))
    amplitudes = amplitudes[: 1 + int(top / window.rate_hz * len(samples))]
    # Each point is the highest of its bins, so that no tone falls between two points.
    points = min(_POINTS, len(amplitudes))
    peaks = np.maximum.reduceat(amplitudes, np.arange(points) * len(amplitudes) // points)
    return {
        "decibels": (20 * np.log10(np.maximum(peaks, _DEEPEST * (peaks.max() or 1.0)))).round(1),
        "top": top,
        "tones": [{"name": name, "hz": hz} for name, hz in window.tones_hz.items()],
        "low": samples[known].min(),
        "high": samples[known].max(),
        "clipped": window.clipped,
    }
