"""The report of a calibrated site."""

from dataclasses import replace

import offices
import rooms

from luxfix.report.site import lamps_table


def test_the_map_tells_glass_from_solid_walls():
    figure = offices.locator().plot()
    drawn = {each.get_label(): each for each in figure.axes[0].collections}
    solid, glass = (text.get_text() for text in figure.legends[0].get_texts()[-2:])
    assert "solid" in solid and [ends.tolist() for ends in drawn[solid].get_segments()] == [[[2, 0], [2, 3]]]
    assert "glass" in glass and drawn[glass].get_segments()[0].tolist() == [[3.8, 1.6], [6, 1.6]]


def test_each_lamp_has_the_kind_that_was_given_or_found():
    def kinds(locator):
        table = lamps_table(locator)
        return "".join(row[table.header.index("kind")] for row in table.rows)

    assert kinds(offices.locator()) == "11212111"
    named = replace(rooms.TABLE, kinds=tuple("aababaaa"))
    assert kinds(offices.locator().model_copy(update={"lamps": named})) == "aababaaa"
