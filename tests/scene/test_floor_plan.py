import math

import numpy as np
import pytest
from PIL import Image

from luxfix import InputError
from luxfix.scene.floor_plan_files import read_floor_plan

# Four pixels by three, with an unknown column at the left and a rack at the top right.
SHADES = np.array([[205, 254, 254, 0], [205, 254, 254, 254], [205, 254, 254, 254]], np.uint8)
CENTRES = np.array([(x, y) for y in (2.5, 1.5, 0.5) for x in (0.5, 1.5, 2.5, 3.5)])  # in pixels


def ros_map(folder, shades=SHADES, **changes):
    Image.fromarray(shades).save(folder / "map.pgm")
    keys = {"image": "map.pgm", "resolution": "5e-1", "origin": "[-1, 2, 0]", "free_thresh": 0.196} | changes
    (folder / "map.yaml").write_text("".join(f"{key}: {value}\n" for key, value in keys.items() if value))
    return folder / "map.yaml"


@pytest.mark.parametrize(
    ("shades", "keys"),
    [
        (SHADES, {}),
        (255 - SHADES, {"negate": 1}),
        (SHADES.astype(np.int32) * 257, {"negate": "false"}),
        (np.select([SHADES == 0, SHADES == 205], [100, 255]).astype(np.uint8), {"mode": "Raw"}),
    ],
)
def test_a_ros_maps_origin_is_its_lower_left_corner(tmp_path, shades, keys):
    plan = read_floor_plan(ros_map(tmp_path, shades, **keys))
    assert plan.corners.tolist() == [[-1, 2], [1, 2], [-1, 3.5]]
    assert plan.bounds.tolist() == [[-0.5, 2], [1, 3.5]]
    assert np.array_equal(plan.is_free(0.5 * CENTRES + (-1, 2)), SHADES.ravel() == 254)
    assert np.array_equal(plan.occupied, SHADES == 0)
    assert np.array_equal(np.asarray(plan.picture), np.where(SHADES == 254, 255, SHADES))
    assert not plan.is_free(np.array([(0, 1.9), (1.1, 2.2), (0, 3.6), (np.nan, 0)])).any()


def test_a_map_turns_anticlockwise_about_its_origin(tmp_path):
    plan = read_floor_plan(ros_map(tmp_path, resolution=1, origin=[10, 0, math.pi / 2]))
    assert plan.bounds == pytest.approx(np.array([[7, 1], [10, 4]]))
    turned = np.column_stack([10 - CENTRES[:, 1], CENTRES[:, 0]])
    assert np.array_equal(plan.is_free(turned), SHADES.ravel() == 254)


def test_a_drawing_is_open_where_it_is_tinted_or_transparent_and_lies_as_a_viewer_shows_it(tmp_path):
    pixels = np.array([[(0, 0, 0, 255), (0, 0, 0, 0), (255, 220, 120, 255)]], np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 3  # upside down
    Image.fromarray(pixels).save(tmp_path / "plan.png", exif=exif)
    plan = read_floor_plan(tmp_path / "plan.png", 2, (1, 1))
    assert plan.free.tolist() == [[True, True, False]] and plan.bounds.tolist() == [[1, 1], [7, 3]]
    assert read_floor_plan(tmp_path / "plan.png", 2).bounds.tolist() == [[0, 0], [6, 2]]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"resolution": None}, "resolution: Field required"),
        ({"resolution": "0,05"}, "resolution: .* valid number"),
        ({"origin": "[.nan, 0, 0]"}, "origin: "),
        ({"origin": "[0, 0"}, "line 4, is not YAML"),
        ({"image": "gone.pgm"}, "gone.pgm, which is not there"),
        ({"image": "map.yaml"}, "not an image"),
        ({"free_thresh": "0.001"}, "no free floor"),
    ],
)
def test_a_faulty_map_gets_its_cause(tmp_path, keys, cause):
    with pytest.raises(InputError, match=cause):
        read_floor_plan(ros_map(tmp_path, **keys))


def test_a_scale_that_is_missing_or_given_twice_and_a_huge_image_are_refused(tmp_path):
    yaml, image = ros_map(tmp_path), tmp_path / "map.pgm"
    (tmp_path / "cut.pgm").write_bytes(image.read_bytes()[:-3])
    for side in 9000, 90000:
        (tmp_path / f"{side}.pgm").write_text(f"P5 {side} {side} 255 ")
    for arguments, cause in [
        ((image,), "needs a scale.* 4 pixels"),
        ((image, math.nan), "needs a scale"),
        ((image, 1, [1]), "--origin"),
        ((yaml, 1), "its own resolution"),
        ((None, 1), "--floor-plan"),
        ((tmp_path / "absent.png", 1), "no file"),
        ((tmp_path / "cut.pgm", 1), "damaged"),
        ((tmp_path / "9000.pgm", 1), "over the limit"),
        ((tmp_path / "90000.pgm", 1), "over the limit"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_floor_plan(*arguments)
