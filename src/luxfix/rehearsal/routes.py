"""Routes over a floor, as rows of x and y in metres."""

import logging

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from luxfix.arrays import Bools, Floats
from luxfix.errors import InputError
from luxfix.progress import track
from luxfix.scene import Scene

log = logging.getLogger(__name__)

CLEARANCE_M = 0.25  # between a cart's middle and a wall or a rack
_NODES = 4000  # of the grid that a tour follows, unless they would be too far apart
_MOST_NODES = 1_000_000  # which take about a second for each leg of a tour
_REACH = 2.3  # in pitches: a knight's move, so that a tour has 16 directions
_CHOICES = 20  # places at random, of which the least visited is the next goal
_LARGE_SHARE = 0.05  # of the free floor: a pocket behind a rack is smaller, and needs no warning
_FINE_M, _CORNER_M = 0.01, 0.15  # the step at which corners are rounded, and over how far
_SPARE = 1.2  # rounding its corners shortens a tour by less than this factor


def has_room(scene: Scene, points: Floats, clearance_m: float, height_m: float) -> Bools:
    """Which points of the floor are this far from every person, and every obstacle that starts so low."""
    margin = np.array([clearance_m, clearance_m, scene.size[2]])
    obstacles = tuple(
        box.model_copy(update={"low": tuple(box.low - margin), "high": tuple(box.high + margin)})
        for box in scene.all_obstacles
        if box.low[2] < height_m + clearance_m
    )
    people = tuple(one.model_copy(update={"radius": one.radius + clearance_m}) for one in scene.people)
    room = scene.room.model_copy(update={"origin": tuple(scene.bounds[0, :2]), "size": scene.size})
    swollen = scene.model_copy(
        update={"room": room, "floor_plan": None, "obstacles": obstacles, "people": people}
    )
    free = swollen.is_free(np.column_stack([points, np.zeros(len(points))]))
    return free & scene.plan.is_free(points) if scene.plan else free


def tour(
    scene: Scene, rng: np.random.Generator, length_m: float, step_m: float, most_pitch_m: float = np.inf
) -> Floats:
    """Points a step apart along a drive that heads, round the obstacles, for where it has been least."""
    nodes, graph = _roads(scene, most_pitch_m)
    route, driven_m = [rng.integers(len(nodes))], 0.0
    visited = np.arange(len(nodes)) == route[0]
    for reached_m in track(np.linspace(0, length_m, 101)[1:], "Choosing a route, percent"):
        while driven_m < reached_m:
            choices = rng.integers(len(nodes), size=_CHOICES)
            goal = choices[KDTree(nodes[visited]).query(nodes[choices])[0].argmax()]
            distances, towards = dijkstra(graph, indices=goal, return_predecessors=True)
            driven_m += distances[route[-1]]
            while towards[route[-1]] >= 0:
                route.append(towards[route[-1]])
                visited[route[-1]] = True
    return _spaced(nodes[route], length_m, step_m)


def rounded_tour(
    scene: Scene, rng: np.random.Generator, length_m: float, step_m: float, most_pitch_m: float = np.inf
) -> Floats:
    """A tour with its corners rounded, as a cart would drive it."""
    points = tour(scene, rng, _SPARE * length_m, _FINE_M, most_pitch_m)
    return _spaced(gaussian_filter1d(points, _CORNER_M / _FINE_M, axis=0, mode="nearest"), length_m, step_m)


def loop(scene: Scene, length_m: float, step_m: float) -> Floats:
    """Points round and round one ellipse in an empty room, which is a line and so fixes no surface."""
    low, high = scene.bounds[:, :2]
    radii = 0.3 * (high - low)
    angles = np.arange(0, length_m, step_m) / radii.mean()
    return np.asarray((low + high) / 2 + radii * np.column_stack([np.cos(angles), np.sin(angles)]))


def lanes(xs: Floats, ys: Floats) -> Floats:
    """Points to and fro along x, in a lane at each y."""
    return np.array([(x, y) for lane, y in enumerate(ys) for x in xs[:: (-1) ** lane]])


def circuit(corners: ArrayLike, step_m: float, corner_m: float) -> Floats:
    """Points about a step apart, once round these corners, each rounded over about `corner_m`."""
    closed = np.vstack([corners, np.asarray(corners)[0]])
    points = _spaced(closed, _lengths(closed)[-1], step_m)
    return np.asarray(gaussian_filter1d(points, corner_m / step_m, axis=0, mode="wrap"))


def _roads(scene: Scene, most_pitch_m: float) -> tuple[Floats, csr_array]:
    """A grid over the floor that a cart can reach, and the lengths of the moves between its nodes."""
    low, high = scene.bounds[:, :2]
    area = float(np.prod(high - low))
    pitch = min(np.sqrt(area / _NODES), most_pitch_m)
    if area > _MOST_NODES * pitch**2:
        raise InputError(
            f"The floor has {area:,.0f} m², and a drive can cover {_MOST_NODES * pitch**2:,.0f}. "
            "Simulate a part of it."
        )
    axes = map(np.arange, low + CLEARANCE_M, high - CLEARANCE_M, (pitch, pitch))
    nodes = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    nodes = nodes[has_room(scene, nodes, CLEARANCE_M, scene.heights[0])]
    tree = KDTree(nodes)
    graph = csr_array(tree.sparse_distance_matrix(tree, _REACH * pitch, output_type="coo_matrix"))
    graph.eliminate_zeros()
    if not graph.nnz:
        raise InputError(
            f"The scene has no floor for a cart, which needs {2 * CLEARANCE_M:g} m between obstacles. "
            "Give its sizes in metres."
        )
    # Walls may part the floor. The part that matters is the one with the most lamps.
    _, parts = connected_components(graph, directed=False)
    lamps = np.bincount(parts[tree.query(scene.lamp_table().positions[:, :2])[1]], minlength=parts.max() + 1)
    sizes = np.bincount(parts)
    reached = parts == np.lexsort([sizes, lamps, sizes > 1])[-1]
    if (missed := 1 - reached.mean()) > _LARGE_SHARE:
        log.warning("The cart cannot reach %.0f%% of the floor: no door is wide enough.", 100 * missed)
    return nodes[reached], graph[reached][:, reached]


def _lengths(points: Floats) -> Floats:
    """How far along their line each of these points is."""
    return np.append(0.0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1)))


def _spaced(points: Floats, length_m: float, step_m: float) -> Floats:
    """Points a step apart along the line through these."""
    driven, reached = np.arange(0, length_m, step_m), _lengths(points)
    return np.column_stack([np.interp(driven, reached, axis) for axis in points.T])
