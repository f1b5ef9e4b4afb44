"""The floor plan, from whatever is known: a model, a scene, a lamp table, a picture, or several of them."""

import io
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from PIL import Image, ImageOps
from scipy.spatial import KDTree

from luxfix.arrays import Floats, Ints
from luxfix.channel import simulate
from luxfix.learning.learned import names_of_lamps
from luxfix.methods.equipment import Equipment
from luxfix.methods.locator import Locator
from luxfix.methods.twin import Twin
from luxfix.records import Lamps, Readings, column_names
from luxfix.scene import Obstacle
from luxfix.scene.floor_plan import FloorPlan
from luxfix.site.mapped_light import floor_light
from luxfix.site.nominal import plain_optics, wired
from luxfix.site.pose import poses_at
from luxfix.site.signals import expected_signals
from luxfix.tracking.searching import light_map_of, needs_wheels

_CELL_M = 0.75  # a drive that passes through each cell has lanes as close as a fit needs
_MOST_CELLS = 2500  # a larger floor has larger cells
_USUAL_DROP_M = 2.0  # from the lamps to the receiver, where nothing says more
_MARGIN_M = 0.75  # of floor around the outer lamps, where no walls are known
_ROUGH_CELLS = 2  # by which a place found without a model may be off
_LONGEST_SIDE_PX = 4096  # of a picture that every phone can draw
_LIGHT_NODES = 10_000  # of a map of summed light, which is drawn blurred anyway
_UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class Floor:
    """What is drawn, and the cells by which a drive's coverage is counted."""

    equipment: Equipment
    locator: Locator | None
    lamps: Lamps | None  # where a twin found them, or else as given
    bounds: Floats  # (2, 2): the low and the high corner
    racks: tuple[Obstacle, ...]
    plan: FloorPlan | None

    @classmethod
    def of(cls, equipment: Equipment, locator: Locator | None, plan: FloorPlan | None) -> Self | None:
        """None if nothing is known of the room."""
        racks: tuple[Obstacle, ...] = ()
        lamps, corners = equipment.lamps, []
        if locator and isinstance(locator.model, Twin):
            site, table = locator.model.site, locator.lamps
            channels = table.channels if table else None
            lamps = Lamps(names_of_lamps(locator), site.optics.positions, channels=channels)
            racks = tuple(Obstacle(low=low, high=high) for low, high in site.optics.boxes.tolist())
            corners = [site.area, site.optics.positions]
            if locator.model.light_map and not table:  # the site's one lamp is a stand-in
                lamps, corners = equipment.lamps, [site.area]
        elif locator and locator.monitor:
            lamps = locator.lamps or lamps
            corners = [locator.monitor.fingerprints.positions, *([lamps.positions] if lamps else [])]
        elif lamps:
            corners = [lamps.positions - _MARGIN_M, lamps.positions + _MARGIN_M]
        if equipment.scene:
            racks, corners = equipment.scene.all_obstacles, [equipment.scene.bounds]
        if not corners:
            return cls(equipment, None, None, plan.bounds, racks, plan) if plan else None
        points = np.concatenate(corners)[:, :2]
        low, high = points.min(axis=0), points.max(axis=0)
        widening = np.maximum(_CELL_M - (high - low), 0.0) / 2  # of a survey along one line
        return cls(equipment, locator, lamps, np.array([low - widening, high + widening]), racks, plan)

    @property
    def columns(self) -> tuple[str, ...] | None:
        """Those that place a reading on this floor."""
        return self.locator.lamp_names if self.locator else self.equipment.columns

    @property
    def height(self) -> float | None:
        """The receiver's, if it is known."""
        if self.locator and self.locator.has_z:
            return self.locator.plane_z
        return self.equipment.scene.heights[0] if self.equipment.scene else None

    @property
    def places_readings(self) -> bool:
        """Whether anything says where a reading was taken. One of summed light does not."""
        if self.locator:
            return not needs_wheels(self.locator)
        return self.lamps is not None and len(self.lamps.channel_names) > 1

    @cached_property
    def cell_size(self) -> Floats:
        spans = self.bounds[1] - self.bounds[0]
        side = max(_CELL_M, np.sqrt(spans.prod() / _MOST_CELLS))
        return np.asarray(spans / np.maximum(np.round(spans / side), 1))

    @cached_property
    def cells(self) -> Floats:
        """The centres of the cells that a receiver can reach, as (cells, 3)."""
        if not self.places_readings:
            return np.zeros((0, 3))
        axes = (
            np.arange(low + side / 2, high, side)
            for low, high, side in zip(*self.bounds, self.cell_size, strict=True)
        )
        centres = np.stack(np.meshgrid(*axes, [self.height or 0.0]), axis=-1).reshape(-1, 3)
        # A cart passes neither through a rack nor over it.
        blocked = np.zeros(len(centres), bool)
        for rack in self.racks:
            if rack.low[2] <= (self.height or 0.0):
                upright = rack.upright(centres)
                blocked |= np.all(((upright >= rack.low) & (upright <= rack.high))[:, :2], axis=1)
        for drawing in self.equipment.scene, self.plan:
            if drawing:
                blocked |= ~drawing.is_free(centres)
        return centres[~blocked]

    def cells_of(self, readings: Readings) -> Ints:
        """The cell of each reading that can be placed."""
        places = self.places_of(readings)[0]
        places = places[np.isfinite(places).all(axis=1) & bool(len(self.cells))]
        return np.asarray(KDTree(self.cells[:, :2]).query(places)[1])

    def places_of(self, readings: Readings) -> tuple[Floats, Floats]:
        """Each reading's x and y, with a radius: by the model, or without one roughly. NaN is unknown."""
        places = np.full((len(readings), 2), np.nan)
        if not self.places_readings:
            return places, places[:, 0]
        if self.locator:
            fixes = self.locator.locate(readings)
            return fixes.positions[:, :2], fixes.radius95
        assert self.lamps
        channels = self.lamps.channel_names
        signals = readings.with_lamps(column_names(channels, self.equipment.receiver)).readings
        signals = signals.reshape(len(signals), len(channels), -1).sum(axis=2)
        if len(self.cells):
            lit = np.any(signals > 0, axis=1)
            places[lit] = self.cells[(_patterns(signals[lit]) @ self._nominal_patterns.T).argmax(axis=1), :2]
        # Where lamps share channels, a distant place may have the same pattern.
        radius = np.inf if self.lamps.shared else _ROUGH_CELLS * self.cell_size.max()
        return places, np.full(len(readings), radius)

    @cached_property
    def _nominal_patterns(self) -> Floats:
        """The light in each cell as the scene has it, or as equal Lambertian lamps would give it."""
        assert self.lamps
        if scene := self.equipment.scene:
            light = simulate(scene.with_photodiodes(None), self.cells, noise=False)
            return _patterns(light.with_lamps(self.lamps.channel_names).readings)
        lamps = self.lamps.on_channels(self.lamps.channel_names)
        drop = max(float(np.median(lamps.positions[:, 2])), _USUAL_DROP_M)
        overhead = np.column_stack([lamps.positions[:, :2], np.full(len(lamps.names), drop)])
        optics = wired(plain_optics(overhead, drop, _UP), lamps, None)
        return _patterns(expected_signals(optics, poses_at(self.cells)))

    @property
    def misplaced(self) -> bool:
        """Whether most lamps lie off the picture, as when its scale or its frame is not theirs."""
        return bool(self.plan and self.lamps and not self.plan.holds_most_of(self.lamps.positions))

    def describe(self) -> dict[str, Any]:
        lamps = self.lamps
        each = zip(lamps.names, lamps.channels or lamps.names, lamps.positions, strict=True) if lamps else ()
        corners = np.concatenate([self.bounds, (self.plan or self).bounds])
        twin = self.locator.model if self.locator else None
        solid, glass = twin.solid_and_glass if isinstance(twin, Twin) else ([], [])
        return {
            "bounds": [corners.min(axis=0), corners.max(axis=0)],
            "picture": self.plan and self.plan.corners,
            "light": self._light(),
            "walls": bool(self.equipment.scene and not self.plan),
            "foundWalls": {"solid": solid, "glass": glass},
            "racks": [rack.outline for rack in self.racks],
            "lamps": [{"name": name, "channel": channel, "position": at[:2]} for name, channel, at in each],
            "cells": self.cells[:, :2].round(3),
            "cellSize": self.cell_size,
        }

    def _light(self) -> dict[str, Any] | None:
        """A map of summed light as rows of shades from 0 to 255, the northernmost first."""
        if not (light_map := light_map_of(self.locator)):
            return None
        nodes, signals = floor_light(light_map, _LIGHT_NODES)
        shades = np.interp(signals, np.nanquantile(signals, [0.02, 1]), [0, 255])
        bounds = [nodes[0, 0, :2], nodes[-1, -1, :2]]
        return {"bounds": bounds, "shades": np.nan_to_num(shades[::-1]).astype(int)}


def own_plan(equipment: Equipment, locator: Locator | None) -> FloorPlan | None:
    """The scene's floor plan, or else the one that the model was fitted with."""
    if equipment.scene and equipment.scene.plan:
        return equipment.scene.plan
    return locator.floor_plan if locator else None


def png_of(plan: FloorPlan) -> bytes:
    picture, content = Image.fromarray(plan.picture), io.BytesIO()
    if max(picture.size) > _LONGEST_SIDE_PX:
        picture = ImageOps.contain(picture, (_LONGEST_SIDE_PX, _LONGEST_SIDE_PX))
    picture.save(content, "PNG")
    return content.getvalue()


def _patterns(signals: Floats) -> Floats:
    """Each row as a unit vector, which the unit of the readings does not change."""
    lit = np.fmax(signals, 0.0)
    return np.asarray(lit / np.maximum(np.linalg.norm(lit, axis=1, keepdims=True), np.finfo(float).tiny))
