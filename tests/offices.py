"""A twin of the room of `rooms`, parted by a solid wall and a glass one. It is written down, not fitted."""

from functools import cache

import numpy as np
import rooms

from luxfix import Locator, Survey
from luxfix.methods.twin import Twin
from luxfix.records import column_names
from luxfix.site import beams
from luxfix.site.fields import uniform_field
from luxfix.site.model import Site
from luxfix.site.noise import NO_FLOOR, Noise
from luxfix.site.nominal import plain_optics, wired
from luxfix.site.parameters import Parameter
from luxfix.site.pose import TILT_A, TILT_B, poses_at
from luxfix.site.signals import expected_signals
from luxfix.site.walls import OPAQUE, WALL, as_rows, shadows_of, transmission_of

BOUNDS, HEIGHT_M, NOISE = np.array([[0, 0, 0.8], [6, 4.5, 0.8]]), 2.1, 0.01
WALLS = np.array([(2, 2 + 3j, -np.inf, 5, OPAQUE), (3.8 + 1.6j, 6 + 1.6j, -np.inf, 5, 0.4)], WALL)
KINDS = np.array([0, 0, 1, 0, 1, 0, 0, 0])


@cache
def locator(receiver=None, tabulated_shadows=False):
    """A scene's solid walls are `tabulated_shadows`, and only its glass is in the transmission."""
    optics = wired(plain_optics(rooms.TABLE.positions, HEIGHT_M, rooms.UP), None, receiver)
    bends = np.random.default_rng(0).normal(0, 0.05, (2, beams.BENDS))
    solid, others = (
        transmission_of(walls, optics.positions, BOUNDS, HEIGHT_M)
        for walls in np.split(WALLS, [int(tabulated_shadows)])
    )
    optics = beams.bent(beams.with_kinds(optics, KINDS), bends)
    optics = optics._replace(shadows=shadows_of(solid), transmission=others)
    site = Site(
        unit=1.0,
        dark=0.01,
        bounds=BOUNDS,
        area=BOUNDS,
        optics=optics,
        noise=Noise(NO_FLOOR, (NOISE / 5) ** 2, 0.0, NOISE**2, np.zeros(optics.columns)),
        level_sd=0.01,
        tilt_sd=0.01,
        normal_sd=0.01,
        jitter_m=0.0,
        lamp_covariances=np.zeros((8, len(Parameter), len(Parameter))),
        uncertainty=uniform_field(NOISE**2, 8),
        radius_scale=1.0,
    )
    return locator_of(site, receiver)


def locator_of(site, receiver=None):
    twin = Twin(
        findings=(), site=site, steady=False, correction=None, median_error_m=None, walls=as_rows(WALLS)
    )
    return Locator(
        method="twin",
        lamp_names=column_names(rooms.NAMES, receiver),
        dims=2,
        has_z=True,
        plane_z=0.8,
        lamps=rooms.TABLE,
        model=twin,
        monitor=None,
        survey_digests=np.zeros(0, np.int64),
        findings=("twin, one plane",),
        receiver=receiver,
    )


def rows(model, count, tilt_deg=0):
    """The twin's own light with its noise, for a receiver that leans by so much in any direction."""
    rng = np.random.default_rng(1)
    positions, (headings, leans) = rng.uniform(*BOUNDS, (count, 3)), rng.uniform(-np.pi, np.pi, (2, count))
    poses, site = poses_at(positions, headings), model.model.site
    poses[:, [TILT_A, TILT_B]] = np.radians(tilt_deg) * np.column_stack([np.cos(leans), np.sin(leans)])
    signals = expected_signals(site.optics, poses)
    readings = rng.normal(signals, np.sqrt(site.noise.variance(signals)))
    return Survey(lamp_names=model.lamp_names, readings=readings, positions=positions)
