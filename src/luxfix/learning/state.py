"""How a receiver and the lamps differ from the calibrated site, and the site as that receiver sees it."""

import cmath
import math
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.compiled import kernel
from luxfix.site.model import Site
from luxfix.site.noise import widened


class Slow(IntEnum):
    """The receiver's variables. Each lamp's gain, x and y follow them. All are 0 as calibrated."""

    GAIN = 0  # logarithm
    OFFSET = 1  # a signal, before that gain
    HEIGHT = 2  # metres
    LEAN_X = 3  # tangents along the site's axes, as of a sloping floor
    LEAN_Y = 4
    LEAN_FORWARD = 5  # tangents on the vehicle, as of a bent mount
    LEAN_LEFT = 6
    ORDER = 7  # logarithm of the power of the photodiode's cosine
    DIFFUSE = 8  # logarithm of how much reflected light it takes in
    FROM_PREVIOUS = 9  # the share that each channel picks up of the one before it
    FROM_NEXT = 10
    FROM_OTHERS = 11  # and of the mean of all the others


FIRST_LAMP, PER_LAMP = len(Slow), 3
CROSSTALK = slice(Slow.FROM_PREVIOUS, FIRST_LAMP)


class Scatter(NamedTuple):
    """How much the readings differ from place to place, beside what calibration expected."""

    roughness: float = 0.0  # the relative error of each lamp's light, beyond the calibrated noise
    wobble: float = 0.0  # radians of tilt along each axis
    glow: float = 0.0  # signal: the error in every column from walls that calibration did not have in view


class State(NamedTuple):
    """One account of a receiver."""

    values: Floats
    cos_fov: float
    wiring: Ints  # the channel in which each of the site's channels is read
    scatter: Scatter = Scatter()
    faintest: float = math.inf  # the least signal above zero that it has read, which may be its floor

    @classmethod
    def as_calibrated(cls, site: Site) -> Self:
        optics = site.optics
        return cls(
            np.zeros(FIRST_LAMP + PER_LAMP * len(optics.gains)), optics.cos_fov, np.arange(optics.channels)
        )

    @property
    def gain(self) -> float:
        return math.exp(self.values[Slow.GAIN])

    @property
    def lamps(self) -> Floats:
        """For each lamp: the logarithm of its gain, and how far it has moved along x and y."""
        return self.values[FIRST_LAMP:].reshape(-1, PER_LAMP)

    @property
    def slope(self) -> complex:
        return complex(self.values[Slow.LEAN_X], self.values[Slow.LEAN_Y])

    @property
    def mount_lean(self) -> complex:
        """Forward and to the left. As a complex number, it turns with the vehicle by a product."""
        return complex(self.values[Slow.LEAN_FORWARD], self.values[Slow.LEAN_LEFT])

    @property
    def lean(self) -> float:
        """Of the floor and the mount together, as the root mean square over all courses."""
        return math.hypot(abs(self.slope), abs(self.mount_lean))

    @property
    def rewired(self) -> bool:
        wiring: list[int] = self.wiring.tolist()
        return wiring != sorted(wiring)

    def normals(self, site: Site, given: Floats, courses: Floats) -> Floats:
        return _leaning(site.optics.facing, self.slope, self.mount_lean, given, courses)

    def with_gain(self, gain: float) -> Self:
        values = self.values.copy()
        values[Slow.GAIN] = math.log(gain)
        return self._replace(values=values)

    def with_leans(self, slope: complex, mount_lean: complex) -> Self:
        values = self.values.copy()
        values[Slow.LEAN_X : Slow.LEAN_LEFT + 1] = slope.real, slope.imag, mount_lean.real, mount_lean.imag
        return self._replace(values=values)

    def with_wires_swapped(self, one: int, other: int) -> Self:
        """With what it reads in these two channels exchanged."""
        wiring = self.wiring.copy()
        wiring[self.wiring == one], wiring[self.wiring == other] = other, one
        return self._replace(wiring=wiring)

    def shifted(self, variable: Slow, step: float) -> Self:
        values = self.values.copy()
        values[variable] += step
        return self._replace(values=values)


def seen_site(site: Site, state: State) -> Site:
    """The site that explains this receiver's `corrected` signals, apart from their scatter."""
    optics, values, lamps = site.optics, state.values, state.lamps
    # The lamps come down in place of the receiver going up, so that the site's tables stay on their plane.
    moves = np.column_stack([lamps[:, 1:], np.full(len(lamps), -values[Slow.HEIGHT])])
    gains, mounts = np.exp(lamps[:, 0]), optics.mounts
    if optics.oriented and (lean := state.mount_lean):
        turn = np.array([-lean.imag, lean.real, 0.0])
        swing = np.cross(turn, mounts.normals)
        normals = mounts.normals + swing + np.cross(turn, swing) / 2
        mounts = mounts._replace(normals=normals / np.linalg.norm(normals, axis=1, keepdims=True))
    optics = optics._replace(
        positions=optics.positions + moves,
        gains=optics.gains * gains,
        diffuse_gains=optics.diffuse_gains * gains * math.exp(values[Slow.DIFFUSE]),
        receiver_order=optics.receiver_order * math.exp(values[Slow.ORDER]),
        cos_fov=state.cos_fov,
        mounts=mounts,
    )
    floor = site.noise.floor
    if floor > 0:  # it follows the gain if that is the receiver's, and stays if it is the lamps'
        least, most = sorted((floor, floor / state.gain))
        floor = min(max(state.faintest / state.gain, least), most) - float(values[Slow.OFFSET])
    return site._replace(optics=optics, noise=site.noise._replace(floor=floor), dark=max(site.dark, floor))


def unturned_sd(site: Site, state: State) -> float:
    """The tilt along each axis that the mount's lean gives while the vehicle's heading is unknown."""
    return 0.0 if site.optics.oriented else abs(state.mount_lean) / math.sqrt(2)


def new_view(calibrated: Site, state: State) -> float:
    """How much of the walls a lean, a wobble or another edge brings into view or hides, in radians of lean.

    An edge counts by the share of an even glow that it lets in. One that calibration missed is no change.
    """
    cos_fov = calibrated.optics.cos_fov
    return math.hypot(state.lean, state.scatter.wobble, state.cos_fov**2 - cos_fov**2 if cos_fov else 0.0)


def with_scatter(site: Site, state: State, lean_sd: float) -> Site:
    """The site with this state's scatter in its noise, and this much more tilt where no normal is given."""
    scatter = state.scatter
    noise = widened(site.noise, scatter.roughness)
    return site._replace(
        noise=noise._replace(constant=noise.constant + scatter.glow**2),
        tilt_sd=math.hypot(site.tilt_sd, scatter.wobble, lean_sd),
        normal_sd=math.hypot(site.normal_sd, scatter.wobble),
    )


def site_for_fixes(calibrated: Site, state: State) -> Site:
    """The site as seen, with the state's scatter, for rows whose course is not known."""
    site = seen_site(calibrated, state)
    return with_scatter(site, state, unturned_sd(site, state))


def corrected(signals: Floats, state: State) -> Floats:
    """(rows, columns) signals as the calibrated receiver would have read them."""
    signals = signals / state.gain - float(state.values[Slow.OFFSET])
    channels = len(state.wiring)
    read = signals.reshape(-1, channels, signals.shape[1] // channels).take(state.wiring, axis=1)
    return _without_crosstalk(read, *state.values[CROSSTALK].tolist()).reshape(signals.shape)


@kernel
def _without_crosstalk(read: Floats, previous: float, following: float, others: float) -> Floats:
    """(rows, channels, photodiodes) signals, less the shares that they pick up of other channels."""
    rows, channels, photodiodes = read.shape
    light, known = read.copy(), np.empty(channels)
    for row, photodiode, _ in np.ndindex(rows, photodiodes, 3):  # each round leaves a tenth or less
        for channel, signal in enumerate(light[row, :, photodiode]):
            known[channel] = signal if math.isfinite(signal) else 0.0
        total = known.sum()
        for channel in range(channels):
            leak = previous * known[channel - 1] + following * known[(channel + 1) % channels]
            leak += others * (total - known[channel]) / max(channels - 1, 1)
            light[row, channel, photodiode] = read[row, channel, photodiode] - leak
    return light


@kernel
def _leaning(facing: Floats, slope: complex, mount_lean: complex, given: Floats, courses: Floats) -> Floats:
    """Each row's normal: as `given`, or else as the receiver leans on its course, which may be NaN."""
    normals = given.copy()
    for normal, course in zip(normals, courses):  # noqa: B905
        if math.isnan(normal[0]):
            lean = slope if math.isnan(course) else slope + mount_lean * cmath.rect(1.0, course)
            x, y, z = facing[0] + lean.real, facing[1] + lean.imag, facing[2]
            length = math.sqrt(x * x + y * y + z * z)
            normal[0], normal[1], normal[2] = x / length, y / length, z / length
    return normals
