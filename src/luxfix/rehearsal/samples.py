"""A photodiode's raw samples under modulated or ordinary lamps."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import wavfile

from luxfix.arrays import Floats
from luxfix.channel import noise_std
from luxfix.demodulation import Capture
from luxfix.demodulation.frequency_plans import check_rate, one_per_channel
from luxfix.errors import InputError
from luxfix.files import writing
from luxfix.progress import track
from luxfix.records import Photodiodes
from luxfix.scene import Scene
from luxfix.tables import check_table_path, write_table

MAX_SAMPLES = 50_000_000  # as a WAV file, `read_capture` still takes so many
_CHUNK = 1 << 18  # samples at a time
_FLICKER_HZ = 100.0  # of other lights, on 50 Hz mains
_FLICKER_SHARE = 0.1  # of the ambient light: ordinary bulbs ripple by 3 to 31%
_RIPPLE_SHARES = 0.15 * np.array([1, 1 / 5, 3 / 35])  # of such lamps' light, in a rectified sine's harmonics
_WANDER_HZ, _WANDER_S = 0.1, 60.0  # of their ripple, as the grid's load changes


def has_ordinary_lamps(scene: Scene) -> bool:
    """Whether no lamp is modulated, and the sensor reads their sum."""
    return len(scene.lamp_table().channel_names) == 1 and not any(lamp.frequency_hz for lamp in scene.lamps)


def ripple(
    times: Floats, pose_times: Floats, amplitudes: Floats, hertz: Iterable[float], flicker: float
) -> Floats:
    """The sum of the tones, which have an amplitude at each pose, and of the flicker of other lights."""
    total: Floats = flicker * np.sin(2 * np.pi * _FLICKER_HZ * times)
    for tone, amplitude in zip(hertz, amplitudes.T, strict=True):
        total += np.interp(times, pose_times, amplitude) * np.sin(2 * np.pi * tone * times)
    return total


def _mains_ripple(times: Floats) -> Floats:
    """Ordinary lamps' light over its mean. They are all on one phase."""
    wander = _WANDER_HZ * _WANDER_S * np.sin(2 * np.pi * times / _WANDER_S)
    phases = np.outer(2 * np.pi * _FLICKER_HZ * times + wander, np.arange(1, len(_RIPPLE_SHARES) + 1))
    return np.asarray(1 - np.cos(phases) @ _RIPPLE_SHARES)


def check_sampling(scene: Scene, rate_hz: float, seconds: float) -> Floats:
    """The frequency of each of the scene's channels, unless they cannot be sampled so."""
    check_rate(rate_hz)
    tones = one_per_channel(scene.lamp_table()).frequencies_hz
    hertz = np.array([_FLICKER_HZ]) if has_ordinary_lamps(scene) else tones
    if hertz is None:
        raise InputError(
            "Samples need a frequency_hz for every lamp. `luxfix frequencies --scene` assigns them. "
            'For ordinary lamps, give none, and put all on channel = "light".'
        )
    if hertz.max() >= rate_hz / 2:
        raise InputError(f"A lamp at {hertz.max():g} Hz needs over {2 * hertz.max():g} samples a second.")
    if seconds * rate_hz * (len(scene.receiver.photodiodes) or 1) > MAX_SAMPLES:
        raise InputError(
            f"That is over {MAX_SAMPLES:,} samples, the limit. Shorten the drive or lower the rate."
        )
    return hertz


def capture(
    scene: Scene, t: Floats, light: Floats, daylight: Floats | None, rate_hz: float, rng: np.random.Generator
) -> Capture:
    """The watts on each photodiode, given the light at these times: a sine's amplitude, or a steady level."""
    hertz, receiver, ambient = check_sampling(scene, rate_hz, t[-1]), scene.receiver, 0.0
    if noise := scene.noise:
        ambient = noise.ambient_w_per_m2 * receiver.effective_area_m2 * receiver.view_share
        # The relative noise is the lamps' own. The rest is each sample's, over all the band that it holds.
        light = light * rng.normal(1, noise.relative, light.shape)
        scene = scene.with_changes({"noise.relative": 0, "noise.bandwidth_hz": rate_hz / 2})
    by_photodiode = light.reshape(len(t), len(hertz), -1).transpose(2, 0, 1)
    outdoors = np.zeros((len(by_photodiode), len(t))) if daylight is None else daylight.T
    samples = np.empty((int(t[-1] * rate_hz), len(by_photodiode)))
    for start in track(range(0, len(samples), _CHUNK), "Sampling, batch"):
        part = samples[start : start + _CHUNK]
        times = (start + np.arange(len(part))) / rate_hz
        for column, amplitudes, sky in zip(part.T, by_photodiode, outdoors, strict=True):
            mean, day = np.interp(times, t, amplitudes.sum(axis=1)), np.interp(times, t, sky)
            if has_ordinary_lamps(scene):
                column[:] = ambient + mean * _mains_ripple(times)
            else:
                column[:] = ambient + mean + ripple(times, t, amplitudes, hertz, _FLICKER_SHARE * ambient)
            column += day + noise_std(scene, (mean + day)[:, None])[:, 0] * rng.standard_normal(len(part))
    return Capture(samples if scene.photodiodes else samples[:, 0], rate_hz, "the simulated capture")


def check_capture_path(path: Path | None, rate_hz: float) -> None:
    """Refuse a name under which such samples cannot be saved."""
    if not _is_wav(path):
        check_table_path(path)
    elif rate_hz % 1:
        raise InputError(f"A WAV file needs a whole number of samples a second, not {rate_hz:g}.")


def write_capture(samples: Capture, photodiodes: Photodiodes | None, path: Path | None) -> None:
    """Write a WAV file, or a table with a column for the time and one for each photodiode."""
    assert samples.rate_hz
    values = samples.samples.astype(np.float32)  # finer than any converter, in half the digits
    if path and _is_wav(path):
        with writing(path) as file:
            wavfile.write(file, round(samples.rate_hz), values)
        return
    table = pd.DataFrame(values, columns=list(photodiodes.names) if photodiodes else ["signal"])
    table.insert(0, "t_s", np.arange(len(table)) / samples.rate_hz)
    write_table(table, path)


def _is_wav(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".wav"
