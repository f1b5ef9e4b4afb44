"""One receiver over time: what it learns from its readings, and the changes that it announces.

1. A reading is kept when its light differs from the last one kept, about every 25 cm (`places`). Near places
   share the model's error, and count for less.
2. Every few places, the latest 128 are solved together for the possible changes (`explanation`). Other
   levels, heights, leans, views, wirings and crosstalk are searched for, since no descent would reach them
   (`search`). In a stream, this is done while no reading waits, which changes no fix.
3. A cumulative sum of the misfits and a likelihood ratio find where a change began, and need less evidence
   where the path leaps (`onsets`). Earlier places are then dropped. A swap needs only the leap.
4. The radius is that of the site as learned, plus the effect of every change not yet ruled out (`radii`).
   It reaches the fix of every other account that is still open (`rivals`), back over recent `leaps`, and
   back to the path from a fix that has left it (`strays`).
5. Every row updates the odds of a lean that is not yet learned (`leans`). A leaning mount turns with the
   vehicle, so a filter follows the way that it goes (`course`).

`learner` takes these steps, and `watch` is the alarm of the methods that cannot learn.
"""
