"""From a survey, a drive or a scene to a calibrated site.

`choice` picks among `survey`, `unlabelled`, `scene_alone`, `ordinary` and `areas`. A survey goes so:

1. It starts from the scene, from downlights at the table's positions, or else from a lamp over each column's
   brightest spot (`first_guess`). An edge to the receiver's view, and a map of each lamp's shadows, are kept
   if they fit clearly better.
2. `solver` descends on the `problem`, and `hyperparameters` sets the sizes of the noise and the priors, in
   turns. The physics uses 1,200 rows, or 8 for each lamp if that is more. Consecutive rows within 20 cm
   repeat each other's errors, so two of each run are used. Of more than 120, those that share errors count
   for less.
3. It learns the `building`. Walls are sought if there is no scene, and either there is a floor plan or the
   light misses by over about 3%, or twice that on a drive. Viterbi's algorithm picks them, and the result is
   tabulated, so fixes are no slower. A kind of lamp has a beam of 22 terms, by which lamps are clustered. A
   new kind must pay for itself, and differ by 15%. If a scene's light still misses by over 2%, its lamps
   are also fitted alone, and that fit is kept if clearly better.
4. A Gaussian process of up to 8,000 rows takes up the `residual`, if that helps on rows left out. What
   remains unknown becomes a map of each channel's variance, which grows in the `gaps` between rows.
5. The fit is repeated without some places, or whole stretches of a path (`cross_validation`). A short survey
   may be lucky, so its factor on the radius is the bound that holds at 19 sites of 20.

A drive keeps only the rows whose light has changed. With a lamp table, each starts where its light matches
best, and without one, Isomap flattens the readings into a map (`first_path`). Where a row fits several
places, its neighbours decide. A survey of nine points or more is also fitted alone, and the drive is used if
it clearly helps, or covers more ground.
"""
