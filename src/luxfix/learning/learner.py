"""One receiver's single fixes, each of which gains from what the earlier readings have shown."""

import logging
import math
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from luxfix.arrays import Bools, Floats
from luxfix.learning.alarms import alarm_of, swapped_wires
from luxfix.learning.course import COURSE_STEP_SD_RAD, COURSES, LONGEST_STRIDE, Course
from luxfix.learning.explanation import SPOT_RADIUS, YOUNG_PLACES, Explanation
from luxfix.learning.leans import SERVICE_VARIANCE
from luxfix.learning.leaps import NO_PACE, leaps_of
from luxfix.learning.learned import Learned, digest_of
from luxfix.learning.linear import Rows, linearised
from luxfix.learning.onsets import onset_in
from luxfix.learning.places import Places, is_shadow, next_place, swapped_channels
from luxfix.learning.poses import Doubt, Judged, judge_fixes, solve_poses
from luxfix.learning.radii import Recent, allowances_of, radius_of_walls, widen
from luxfix.learning.rivals import Rival, distance_to_lookalikes, reach_of_rivals, rivals_of
from luxfix.learning.search import explanations, with_best_edge, with_dead_lamps, with_turning_lean
from luxfix.learning.state import (
    Slow,
    State,
    corrected,
    new_view,
    seen_site,
    site_for_fixes,
    unturned_sd,
    with_scatter,
)
from luxfix.learning.strays import Anchor, reach_of_strays
from luxfix.learning.stretches import Seen, Stretch
from luxfix.learning.watch import CHANGED
from luxfix.methods.locator import Locator
from luxfix.methods.twin import Twin
from luxfix.positioning.integrity import unseen_variance
from luxfix.positioning.solution import Reason, radius_of
from luxfix.positioning.solver import Located, Positioner
from luxfix.site import changes
from luxfix.site.noise import Measurements
from luxfix.site.pose import LEVEL

log = logging.getLogger(__name__)

_MOST_PLACES = 128  # that are kept: about 25 m of driving
# The places are explained again when the new ones are this share of the old, or so many: two metres of a
# drive, or more if they are scattered, since nothing steers by such rows.
_GROWTH, _LONGEST_WAIT, _LONGEST_SCATTERED_WAIT = 0.4, 8, 48
_MISFITS_TO_LOOK = 2.0  # or when so many have fitted unusually badly, less a quarter for each new one
_ALARM_PLACES = 16  # that are kept during an alarm: few enough for its end to be searched for
_FEWEST_SPOTS = 5  # from which the doubt that is left is small enough to be linear
_NEXT_COURSE_SD_RAD = 0.3  # of a course that is foretold from the rows before
# A radius that no longer allows for service gets the standard error of the survey that checked it, which that
# allowance had covered. The least is since errors along a path are alike, and the most is for a few points.
_LEAST_MARGIN, _MOST_MARGIN = 1.1, 1.5


class Learner:
    """Locates the readings of one receiver with a twin, and learns how both differ from the calibration."""

    def __init__(self, locator: Locator, twin: Twin, learned: Learned | None = None) -> None:
        self._locator, self._twin, site = locator, twin, twin.site
        self._origin = State.as_calibrated(site)  # from which changes are counted
        if learned and learned.model != digest_of(site):
            log.warning("What the receiver learned is of another calibration, so it learns afresh.")
        elif learned:
            self._origin = learned._state(site, locator)
        self._trusted = self._origin  # the last state that it was sure of
        self._pending: State | None = None  # one that the places suggest, but that is not adopted yet
        self._rivals: list[Rival] = []
        self._anchor = Anchor.unknown(site.optics.columns)
        self._confirmed = False  # whether it has been sure since the last change
        self._places: deque[tuple[Any, ...]] = deque(maxlen=_MOST_PLACES)  # as in Places, and the pose
        self._pace, self._recent = NO_PACE, Recent.unknown(twin.steady)
        self._last_place, self._new_places, self._misfits = np.zeros(site.optics.columns + 3), 0, 0.0
        self._last_signals = np.zeros(site.optics.columns)
        self._course, self._batch_rows = Course(site.optics.height), 1
        self._last_fit: Floats | None = None  # the signals of the last place that fitted the present state
        self._since_fit = 0  # the places after it
        surveyed = len(locator.survey_digests) or math.inf  # the error of a map with none has its own margin
        self._margin = min(max(1 + surveyed**-0.5, _LEAST_MARGIN), _MOST_MARGIN)
        self.alarm, self.sure = "", False
        self.is_behind = False  # whether its places must be explained again before the next reading
        # Each lamp's light over its calibrated light, besides the receiver's gain. It is NaN until seen.
        self.lamp_gains = np.full(len(site.optics.gains), np.nan)
        self._positioner = twin.positioner
        self._adopt(self._origin)

    @property
    def learned(self) -> Learned:
        self.catch_up()
        return Learned._of(self._trusted, self._twin.site, self._locator)

    def follow(
        self, readings: Floats, normals: Floats | None, headings: Floats, clipped: Bools | None
    ) -> Iterator[Stretch]:
        """The fixes of these readings. How they are cut into calls makes no difference."""
        signals, start = readings / self._twin.site.unit, 0
        normals = np.full((len(signals), 3), np.nan) if normals is None else normals
        while start < len(signals):
            self.catch_up()
            rows = slice(start, start + (1 if self._on_course else self._batch_rows))
            batch = signals[rows], normals[rows], headings[rows]
            stretch, poses, judged = self._located(*batch)
            if clipped is not None:  # such a row teaches nothing, as if it were dark
                stretch.solution.mark_clipped(clipped[rows])
                batch = np.where(clipped[rows, None], 0.0, batch[0]), *batch[1:]
            leaps, paces = leaps_of(stretch.solution.positions, judged.own_radii, self._pace)
            if leaps.any() and self._finds_a_swap(signals, rows, leaps):
                continue
            due = self._remember(*batch, leaps, poses, judged.misfits)
            start += due or len(stretch)
            # Rows after a change of the state are located again, so a batch should end about there.
            self._batch_rows = max(due, 4) if due else min(2 * self._batch_rows, len(signals))
            self.is_behind = bool(due)
            count = due or len(stretch)
            self._pace, self._last_signals = paces[count - 1], signals[start - 1].copy()
            stretch = stretch.first(count)
            radii = self._allowing_for_doubt(stretch, judged, leaps)
            reach = self._reaching_other_places(stretch, radii, judged, poses[:count], batch)
            widen(stretch.solution.radius95, stretch.solution.reasons, radii, reach, self._locator.max_radius)
            yield stretch

    def catch_up(self) -> None:
        """Learn now what the next reading would wait for. That takes as long as ten or twenty rows."""
        if self.is_behind:
            self.is_behind = False
            self._reconsider()

    def _located(self, signals: Floats, given: Floats, headings: Floats) -> tuple[Stretch, Floats, Judged]:
        """The rows' fixes, their poses by the physics alone, and what their radii still lack."""
        state, site, positioner = self.state, self._site, self._positioner
        steered = self._on_course is not None and math.isnan(given[0, 0])
        courses, lean_sd = np.full(len(signals), np.nan), unturned_sd(site, state)
        if steered and self._on_course and not math.isnan(self._course.angle):
            positioner, lean_sd = self._on_course, _NEXT_COURSE_SD_RAD * abs(state.mount_lean)
            courses[0] = self._course.angle
        signals, normals = corrected(signals, state), state.normals(site, given, courses)
        located = self._twin.locate(positioner, signals, given, self._locator.max_radius, headings, normals)
        lean_sds = np.full(len(signals), lean_sd)
        rows = Rows(signals, located.poses, normals, given, headings, courses, lean_sds)
        solution, light = (
            located.solution,
            (site, rows, site.noise.measurements(signals), state.values[Slow.OFFSET]),
        )
        if steered and solution.reasons[0] < Reason.DARK:
            self._steer(located, rows, light[2])
        margin = self._margin if self.sure else 1.0
        judged = judge_fixes(*light, state.scatter, self._doubt, solution.covariances, margin)
        seen = Seen(positioner.site, signals, normals, located.places, np.zeros(len(signals)))
        return Stretch(solution, self.alarm, self.sure, seen), located.poses, judged

    def _finds_a_swap(self, signals: Floats, rows: slice, leaps: Bools) -> bool:
        """Whether swapped wires explain a leap among these rows, which must then be located again."""
        by_channel = signals.reshape(len(signals), self._site.optics.channels, -1)
        for row in (rows.start + np.flatnonzero(leaps)).tolist():
            before = by_channel[row - 1] if row else self._last_signals.reshape(by_channel[0].shape)
            if not (pair := swapped_channels(before, by_channel[row])):
                continue
            if row > rows.start:
                self._batch_rows = row - rows.start
                return True
            self._origin = self._trusted = swapped = self.state.with_wires_swapped(*pair)
            self._places.clear()
            self._pace, self._pending, self._rivals, self._new_places = NO_PACE, None, [], 0
            self.alarm, self.sure = swapped_wires([swapped], self._locator), False
            self._adopt(swapped)
            return True
        return False

    def _allowing_for_doubt(self, stretch: Stretch, judged: Judged, leaps: Bools) -> Floats:
        """Radii that allow for what is still unknown. These are the first rows of those judged."""
        assert stretch.seen
        site, solution, allowances = self._site, stretch.solution, stretch.seen.allowances
        allowances[:] = allowances_of(
            self._recent,
            solution.positions,
            solution.radius95,
            judged,
            leaps,
            self._allowed_lean,
            self._wall_radius,
            site.optics.height,
            site.area,
            self.sure,
        )
        return solution.radius95 + allowances

    def _reaching_other_places(
        self, stretch: Stretch, radii: Floats, judged: Judged, poses: Floats, batch: tuple[Floats, ...]
    ) -> Floats:
        """These radii, out to where the rows before, or another account of the receiver, would put it."""
        assert stretch.seen
        signals, normals, headings = (part[: len(stretch)] for part in batch)
        places, height = stretch.seen.places, self._site.optics.height
        reach = reach_of_strays(self._anchor, places, signals, judged.own_radii, radii, height)
        if self._rivals:
            of_rivals = reach_of_rivals(self._rivals, signals, normals, headings, stretch.solution.positions)
            reach = np.maximum(reach, of_rivals)
        if self._has_new_view:
            reach = np.fmax(reach, radii + distance_to_lookalikes(self._as_calibrated, poses))
        return reach

    @cached_property
    def _as_calibrated(self) -> Positioner:
        return self._twin.positioner.as_it_is(self._twin.site)

    def _steer(self, located: Located, row: Rows, measured: Measurements) -> None:
        """Follow the course through one row, and move its fix to where the likely courses put it."""
        site, state, solution = self._site, self.state, located.solution
        free_sd = 2 * abs(state.mount_lean)  # that reaches the opposite course
        free = row._replace(lean_sds=np.array([free_sd]))
        solved = solve_poses(linearised(site, free, measured, state.values[Slow.OFFSET]), state.scatter)
        if solved.unshaded_misfits[0] > 2 * self._usual_misfit:
            self._course.forget()
            return
        pose, own_sd = located.poses[0] + solved.steps[0], math.hypot(site.tilt_sd, state.scatter.wobble)
        sds = math.hypot(own_sd, free_sd), math.hypot(own_sd, COURSE_STEP_SD_RAD * abs(state.mount_lean))
        normals = state.normals(site, np.full((len(COURSES), 3), np.nan), COURSES)
        position, spread = self._course.follow(pose, solved.covariances[0], row.normals[0], *sds, normals)
        unseen = unseen_variance(site, pose) * np.diag(np.arange(3) < site.dims)
        covariance = site.radius_scale**2 * spread + unseen
        beyond = solution.radius95[0] - radius_of(solution.covariances[0])  # that reaches other solutions
        solution.positions[0] += position - located.poses[0, :LEVEL]
        solution.covariances[0], solution.radius95[0] = covariance, radius_of(covariance) + beyond

    def _remember(
        self,
        signals: Floats,
        normals: Floats,
        headings: Floats,
        leaps: Bools,
        poses: Floats,
        misfits: Floats,
    ) -> int:
        """Keep the rows from new places, until it is time to explain them all again.

        Return the number of rows up to then, or 0 if that time has not come.
        """
        row, height = -1, self._site.optics.height
        reach_m = math.inf if self._pending else SPOT_RADIUS * height  # wrong fixes scatter
        while (row := next_place(signals, poses, row + 1, self._last_place, reach_m)) < len(signals):
            passed = self._drop_shadows(signals[row], misfits[row] <= self._usual_misfit)
            before = self._places[-1][-1] if self._places else poses[row]
            scattered = math.dist(before[:LEVEL], poses[row, :LEVEL]) > LONGEST_STRIDE * height
            place = signals[row].copy(), normals[row].copy(), headings[row], leaps[row], poses[row].copy()
            self._places.append(place)
            self._new_places += 1
            self._misfits = max(self._misfits + (1.25 if misfits[row] > self._usual_misfit else -0.25), 0.0)
            old = len(self._places) - self._new_places
            wait = max(_GROWTH * old, 2) if old else _FEWEST_SPOTS + 1  # fewer could teach it nothing
            wait = min(wait, _LONGEST_SCATTERED_WAIT if scattered else _LONGEST_WAIT)
            if self._new_places >= wait or self._misfits >= _MISFITS_TO_LOOK or (passed and self.alarm):
                return row + 1
        return 0

    def _drop_shadows(self, signals: Floats, fits: bool) -> bool:
        """If this place fits as an earlier one did, forget the shaded ones between. Say if there were any."""
        last, between = self._last_fit, min(self._since_fit, len(self._places))
        self._last_fit, self._since_fit = (signals.copy(), 0) if fits else (last, between + 1)
        if not (fits and between) or last is None:
            return False
        places = [self._places.pop() for _ in range(between)]
        kept = [place for place in reversed(places) if not is_shadow(place[0], last, signals)]
        self._places += kept
        self._new_places = max(self._new_places - between + len(kept), 0)
        return len(kept) < between

    def _reconsider(self) -> None:
        """Explain the places since the last change, and adopt what they show."""
        *parts, poses = map(np.array, zip(*self._places, strict=True))
        places, state = Places(*parts), self._pending or self.state
        if self._pending:  # or each misfit under the old state would seem to be one more change
            poses = Explanation.located(self._twin.positioner, places, self._origin, state).poses
        now, self._pending = Explanation(self._twin.positioner, places, self._origin, state, poses), None
        first, onset = now, onset_in(now)
        count = onset.places_since if len(places) > self._new_places else 0
        # The first corner after a straight way is no change, if it only shows that the lean is the mount's.
        if count and (turning := with_turning_lean(now, count)) and not onset_in(turning).places_since:
            now, state, poses, self._origin = turning, turning.state, turning.poses, turning.origin
        elif count:
            self._origin, places, poses = self._trusted, places.last(count), poses[-count:]
            state, self._confirmed = state._replace(faintest=math.inf), False
        faintest = float(places.signals.min(where=places.signals > 0, initial=state.faintest))
        if places is not now.places or faintest != state.faintest:
            now = Explanation(now.calibrated, places, self._origin, state._replace(faintest=faintest), poses)
        now = self._searched(with_dead_lamps(now.settled()), bool(count))
        alarm = alarm_of(now, [rival.state for rival in self._rivals], self._locator)
        enough = now.spots >= _FEWEST_SPOTS
        self.alarm, self._new_places, self._misfits = alarm if enough or self.alarm else "", 0, 0.0
        shown = enough and alarm != CHANGED and not self._may_be_shade(now)  # shadows would look so too
        self.sure = shown and not self._rivals and not alarm
        if self.sure:
            self.lamp_gains = np.where(now.lamps_seen, np.exp(now.state.lamps[:, 0]), self.lamp_gains)
        if not (shown and now.is_checked):
            self.sure, doubt = False, None
            if now.misfits and self._support_over_shade(now) > 0:
                # A reading finds its own level, so a change of that adds no doubt.
                self._pending, doubt = (
                    now.state,
                    now.doubt(False, None, self._trusted.with_gain(now.state.gain)),
                )
                self._rivals.append(Rival.of(self._twin.positioner, now.state))
            self._keep(places, poses)
            self._adopt(self._trusted, doubt)
            return
        suspected = None
        if self.sure:
            onset = onset if now is first else onset_in(now)
            self._trusted, self._confirmed, suspected = now.state, True, onset.suspected
            self.sure = suspected is None
        if self._since_fit and not np.array_equal(now.state.values, state.values):
            self._last_fit = None  # the places since then may be what the new state rests on
        self._origin = now.origin
        self._keep(places, now.poses)
        self._adopt(
            now.state, now.doubt(self.sure and not self._twin.steady, suspected, now.state), now.usual_misfit
        )

    def _may_be_shade(self, now: Explanation) -> bool:
        """Whether a change that few places show is not decisively likelier than shade with no change."""
        if now.spots > 2 * _FEWEST_SPOTS or not now.verdict[0] or self._confirmed:
            return False
        return self._support_over_shade(now) < changes.DECISIVE_COST

    def _support_over_shade(self, now: Explanation) -> float:
        """Twice the log of the odds on this explanation, against shade with no change."""
        trusted = self._trusted._replace(faintest=now.state.faintest)
        unchanged = Explanation.located(now.calibrated, now.places, trusted, trusted)
        return unchanged.plain_cost - now.surprise

    def _keep(self, places: Places, poses: Floats) -> None:
        count = _ALARM_PLACES if self.alarm else _MOST_PLACES
        rows = list(zip(places.signals, places.normals, places.headings, places.leaps, poses, strict=True))
        self._places = deque(rows[-count:], _MOST_PLACES)

    def _searched(self, now: Explanation, changed: bool) -> Explanation:
        """The best explanation that a search finds. Others that are not ruled out become the rivals."""
        few, misfitting = len(now.places) <= YOUNG_PLACES, self._misfits >= _MISFITS_TO_LOOK
        if self.alarm not in ("", CHANGED) and not (changed or misfitting or self._rivals):
            return now  # the fault that it has named still explains the light
        others: list[Explanation] = []
        if few and (now.misfits or (not self._confirmed and now.spots >= _FEWEST_SPOTS)):
            now, *others = explanations(now)
        if (few or misfitting) and now.misfits:
            now = with_best_edge(now)
        self._rivals = rivals_of(now, others)
        return now

    def _adopt(self, state: State, doubt: Doubt | None = None, usual_misfit: float = 1.0) -> None:
        self.state, self._site, self._usual_misfit = state, seen_site(self._twin.site, state), usual_misfit
        self._doubt = doubt or Doubt(np.full(len(state.values), -1), np.zeros((0, 0)))
        noisy = site_for_fixes(self._twin.site, state)
        self._positioner = self._positioner.changed(noisy, self.sure or self._twin.steady)
        self._allowed_lean = self._doubt.lean_variance + (
            0.0 if self._positioner.steady else SERVICE_VARIANCE
        )
        self._wall_radius = radius_of_walls(self._twin.site, state)
        self._has_new_view = new_view(self._twin.site, state) > 0 and not self._site.optics.oriented
        self._on_course = None  # the positioner for rows whose course is known, if that matters
        if state.mount_lean and not self._site.optics.oriented:
            noisy = with_scatter(self._site, state, _NEXT_COURSE_SD_RAD * abs(state.mount_lean))
            self._on_course = self._positioner.changed(noisy, self._positioner.steady)
