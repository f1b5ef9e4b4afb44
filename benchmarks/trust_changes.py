"""What can happen to a site after its survey. Each change gives the site's test rows, read anew."""

import zlib
from functools import partial

import numpy as np
from trust_geometry import SERVICE_AGEING, SERVICE_OFFSET, strong_reading


def clean(site, rng):
    return site.read(site.light, rng)


def tilted(site, rng):
    """The receiver leans by a full 5°, towards another side in each row, and does not say so."""
    return site.read(site.tilted, rng)


def all_lamps_at(level, site, rng):
    return site.read(level * site.light, rng)


def aged(site, rng):
    """Each lamp has lost up to 10% of its light, the same in every row."""
    return site.read(aged_light(site.light, rng), rng)


def offset(site, rng):
    """Every channel reads higher by 2% of a strong reading."""
    return site.read(site.light, rng, offset=service_offset(site))


def shaded(site, rng):
    """In each row, one of the two strongest lamps gives 30 to 80% of its light."""
    light, rows = site.light.copy(), np.arange(len(site.light))
    lamps = np.argsort(-by_lamp(light), axis=1)[rows, rng.integers(2, size=len(rows))]
    light.T[..., lamps, rows] *= rng.uniform(0.3, 0.8, len(rows))
    return site.read(light, rng)


def dead(site, rng):
    """One lamp is dark in every row. It was the strongest somewhere."""
    light = site.light.copy()
    light[:, rng.choice(by_lamp(light)).argmax()] = 0
    return site.read(light, rng)


def together(site, rng):
    """The tilt, the ageing and the offset at once, with all lamps at 0.9."""
    return site.read(0.9 * aged_light(site.tilted, rng), rng, offset=service_offset(site))


def swapped(site, rng):
    """The strongest lamp at some place has changed channels with one of the next three."""
    light = site.light.copy()
    pair = np.argsort(-rng.choice(by_lamp(light)))[[0, rng.integers(1, 4)]]
    light[:, pair] = light[:, pair[::-1]]
    return site.read(light, rng)


def crosstalk(site, rng):
    """Each channel picks up 10% of the one before it."""
    return site.read(site.light + 0.1 * np.roll(site.light, 1, axis=1), rng)


def moved(site, rng):
    """One lamp hangs half a metre from where it did."""
    return site.read(site.moved, rng)


def raised(site, rng):
    """The receiver is 30 cm or more above the highest plane surveyed."""
    positions, light = site.raised
    return site.read(light, rng, positions)


def outside(site, rng):
    """The receiver has left the lit area."""
    positions, light = site.outside
    return site.read(light, rng, positions)


def aged_light(light, rng):
    return (light.T * (1 - rng.uniform(0, SERVICE_AGEING, (light.shape[1], 1)))).T


def service_offset(site):
    return SERVICE_OFFSET * strong_reading(site.in_columns(site.light))


def by_lamp(light):
    """Each lamp's light at the photodiode that sees it best."""
    return np.atleast_3d(light).max(axis=2)


IN_SERVICE = {
    "clean": clean,
    "tilt 5°": tilted,
    **{f"all at {level}": partial(all_lamps_at, level) for level in (0.5, 0.7, 0.9, 1.4, 2)},
    "aged": aged,
    "offset": offset,
    "one shaded": shaded,
    "one dead": dead,
    "mild together": together,
}
PAST_SERVICE = {"two swapped": swapped, "crosstalk": crosstalk}
SIMULATED_ONLY = {"one moved": moved, "another height": raised, "outside": outside}


def changed_rows(site):
    """The site's test rows under each change that it can be put through, by name."""
    changes = IN_SERVICE | PAST_SERVICE | (SIMULATED_ONLY if site.raised else {})
    return {
        name: change(site, np.random.default_rng([site.seed, zlib.crc32(name.encode())]))
        for name, change in changes.items()
    }
