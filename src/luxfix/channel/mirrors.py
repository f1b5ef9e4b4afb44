"""Faces of the room that reflect some light as a mirror does, by the method of images."""

from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.channel.boxes import Boxes, joined
from luxfix.channel.direct import Beams, Shadows, line_of_sight, shadows_of
from luxfix.channel.patches import FEW_PATCHES, PATCHES
from luxfix.scene import Scene


class Mirror(NamedTuple):
    face: int  # 2 × axis + side
    level_m: float  # along that axis
    share: float

    def turned(self, vectors: Floats) -> Floats:
        """Directions after the reflection."""
        return np.where(np.arange(3) == self.face // 2, -vectors, vectors)

    def image(self, points: Floats) -> Floats:
        """Where points appear to be, behind the mirror."""
        return np.where(np.arange(3) == self.face // 2, 2 * self.level_m - points, points)

    def with_images(self, shadows: Shadows) -> Shadows:
        """Obstacles and people with their images, which between them block both halves of a mirrored path."""
        boxes, cylinders = shadows
        feet, heads = self.image(cylinders[:, [0, 1, 3]]), self.image(cylinders[:, [0, 1, 4]])
        heights = np.sort([feet[:, 2], heads[:, 2]], axis=0)
        turns = boxes.turns if self.face // 2 == 2 else boxes.turns.conj()  # a wall's mirror reverses a turn
        return Shadows(
            joined(boxes, Boxes(np.sort(self.image(boxes.corners), axis=1), turns, boxes.transparencies)),
            np.concatenate([cylinders, np.column_stack([feet[:, :2], cylinders[:, 2], *heights])]),
        )

    def light(
        self,
        beams: Beams,
        shadows: Shadows,
        fov_deg: float,
        points: Floats,
        normals: Floats,
        patches: Floats = PATCHES,
    ) -> Floats:
        """W/m² from each lamp by way of this mirror: its share of the line of sight to the poses' images."""
        poses = self.image(points), self.turned(normals)
        return self.share * line_of_sight(beams, self.with_images(shadows), fov_deg, *poses, patches)


def mirrors_of(scene: Scene) -> list[Mirror]:
    shares = enumerate(scene.room.specular_by_face)
    return [Mirror(face, scene.bounds[face % 2, face // 2], share) for face, share in shares if share]


def light_on_surfaces(scene: Scene, beams: Beams, points: Floats, normals: Floats) -> Floats:
    """W/m² from the lamps and their images, before any diffuse reflection, as (lamps, n)."""
    paths = [line_of_sight, *(mirror.light for mirror in mirrors_of(scene))]
    shadows = shadows_of(scene)
    return np.transpose(sum(light(beams, shadows, 90, points, normals, FEW_PATCHES) for light in paths))
