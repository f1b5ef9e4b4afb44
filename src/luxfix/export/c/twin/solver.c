/* Each reading is solved under each hypothesis, and then judged (positioning/solver.py). */

/* Python keeps every candidate. RAM is scarce here, and hardly any reading has this many. */
enum { MOST_CANDIDATES = 8 * MOST_STARTS };

/* One reading's coarse search, and the candidates that it has led to. */
typedef struct {
    const float *near; /* a position that stands in for the coarse search, or null */
    int start_count, tried_count, count;
    Start starts[2 * KEPT_MINIMA];
    int whole_count; /* the cells that the whole reading matched, since two hypotheses start from them */
    long whole_cells[2 * KEPT_MINIMA];
    float tried[4 * MOST_STARTS][LEVEL + 1]; /* the places from which, and at which, this hypothesis was solved */
    Candidate found[MOST_CANDIDATES];
} Search;

static inline const float *lamp_of(const Optics *optics, int column)
{
    return optics->positions + 3 * first_lamp(optics, channel_of(column));
}

/* The measured columns, strongest first. Among the dark ones, those near the strongest say most. */
static void best_seen(const Site *site, const float *rss, Reading *reading)
{
    const float most = 1e15f; /* keeps an absurd reading from overflowing */
    float merits[SLOTS + 1];
    int strongest = 0, count = 0, *columns = reading->slots.columns;
    for (int column = 0; column < site->optics.columns; column++)
        if (isfinite(rss[column]) && (rss[column] > rss[strongest] || !isfinite(rss[strongest])))
            strongest = column;
    for (int column = 0; column < site->optics.columns; column++) {
        const float *here = lamp_of(&site->optics, column), *there = lamp_of(&site->optics, strongest);
        float merit = rss[column] / site->unit;
        int place = count;
        if (!isfinite(rss[column]))
            continue;
        if (merit <= greater(site->noise.floor, 0))
            merit = -square(here[X] - there[X]) - square(here[Y] - there[Y]);
        for (; place > 0 && merits[place - 1] < merit; place--)
            columns[place] = columns[place - 1], merits[place] = merits[place - 1];
        columns[place] = column, merits[place] = merit;
        count += count < SLOTS;
    }
    for (int slot = 0; slot < count; slot++)
        reading->signals[slot] = lesser(rss[columns[slot]] / site->unit, most);
    reading->slots.count = count;
    count_paths(&site->optics, &reading->slots);
}

/* Set the reading's normal, and return whether one was given. */
static int face(const Site *site, const float *normal, Reading *reading)
{
    const float length = normal ? sqrtf(dot(normal, normal)) : 0.0f;
    const int given = length > 0 && isfinite(length);
    for (int axis = 0; axis < 3; axis++)
        reading->normal[axis] = given ? normal[axis] / length : site->optics.facing[axis];
    return given;
}

static void search_cells(const Twin *twin, const Reading *reading, int skipped, Search *search)
{
    /* The second strongest lamp has a say too, in case the strongest is the one at fault. */
    const int runner_up = next_channel(reading, 0);
    const int lit = runner_up < reading->slots.count && reading->signals[runner_up] > twin->site.dark;
    const int32_t *first = twin->cells.spans + 2 * reading->slots.columns[0];
    const int32_t *second = twin->cells.spans + 2 * reading->slots.columns[lit ? runner_up : 0];
    const long span[2] = {first[0] < second[0] ? first[0] : second[0],
                          first[1] > second[1] ? first[1] : second[1]};
    Pattern pattern;
    find_pattern(reading, twin->site.noise.floor, skipped, &pattern);
    if (search->near) {
        start_near(twin, &pattern, search->near, search->starts), search->start_count = 1;
    } else if (skipped == NO_SLOT && search->whole_count) {
        search->start_count = search->whole_count;
        for (int start = 0; start < search->start_count; start++)
            start_at(twin, &pattern, search->whole_cells[start], search->starts + start);
    } else {
        search->start_count = find_starts(twin, span, &pattern, search->starts, search->start_count);
        for (int start = 0; skipped == NO_SLOT && start < search->start_count; start++)
            search->whole_cells[search->whole_count++] = search->starts[start].cell;
    }
}

static void note(Search *search, const float *pose)
{
    for (int part = 0; part <= LEVEL; part++)
        search->tried[search->tried_count][part] = pose[part];
    search->tried_count++;
}

static int was_tried(const Twin *twin, const Search *search, const float *position, float level)
{
    for (int place = 0; place < search->tried_count; place++)
        if (distance2(position, search->tried[place]) < square(CELL_REACH * twin->cells.pitch_m) &&
            fabsf(level - search->tried[place][LEVEL]) < LEVEL_BAND)
            return 1;
    return 0;
}

/* Of the first candidates that fit this well and are near no place tried, the least surprising, or null. */
static const Candidate *most_probable(const Twin *twin, const Search *search, int count, float most_misfit)
{
    const Candidate *best = 0;
    for (const Candidate *candidate = search->found; candidate < search->found + count; candidate++)
        if ((!best || candidate->surprise < best->surprise) && candidate->misfit <= most_misfit &&
            !was_tried(twin, search, candidate->pose, candidate->pose[LEVEL]))
            best = candidate;
    return best;
}

/* Set the pose to the best start in this hypothesis's band and near no place tried, if there is one. */
static int next_start(const Twin *twin, const Search *search, const Hypothesis *hypothesis, float *pose)
{
    const float most = 3 * hypothesis->level_sd, expected_gain = exponential(hypothesis->level / 2);
    float lowest = INFINITY, least = INFINITY;
    for (const Start *start = search->starts; start < search->starts + search->start_count; start++) {
        const float cost = start_cost(start, expected_gain, hypothesis->level_sd);
        lowest = lesser(lowest, cost);
        if (!(cost < least))
            continue;
        const float own_level = 2 * logarithm(start->gain + 1e-9f);
        const float level = clamp(own_level, hypothesis->level - most, hypothesis->level + most);
        const int in_band = hypothesis->lowest_level <= own_level && own_level < hypothesis->highest_level;
        if (in_band && !was_tried(twin, search, start->position, level)) {
            least = cost;
            for (int part = 0; part < POSE; part++)
                pose[part] = part < LEVEL ? start->position[part] : 0.0f;
            pose[LEVEL] = level;
#if ORIENTED
            pose[HEADING] = start->heading;
#endif
        }
    }
    return least < START_RATIO * lowest + twin->cells.slack;
}

/* Drop the candidates that fit worst, but never the most probable, until a hypothesis has room for its own. */
static void make_room(const Twin *twin, Search *search)
{
    while (search->count > MOST_CANDIDATES - 2 * MOST_STARTS) {
        const Candidate *best = most_probable(twin, search, search->count, INFINITY);
        Candidate *worst = search->found + (best == search->found);
        for (Candidate *candidate = worst; candidate < search->found + search->count; candidate++)
            if (candidate != best && candidate->misfit > worst->misfit)
                worst = candidate;
        *worst = search->found[--search->count];
    }
}

/* Add the candidates of one hypothesis, from the earlier ones and then from the best cells. */
static void solve(const Twin *twin, const Reading *reading, const Hypothesis *hypotheses, int index, int shaded,
                  Search *search)
{
    const Hypothesis *hypothesis = hypotheses + index;
    const int earlier = search->count;
    int warm_starts = shaded == NO_SLOT ? twin->starts : 0, cell_starts = hypothesis->cell_starts;
    float least = INFINITY;
    for (int other = 0; other < earlier; other++)
        least = lesser(least, search->found[other].misfit);
    /* Only the bands of service share their noise, so only their costs can be compared unsolved. */
    const int is_band = index == IN_SERVICE_DIMMER || index == IN_SERVICE_BRIGHTER;
    const float hopeless = is_band ? least + 2 * RULED_OUT_COST : INFINITY;
    for (;;) {
        Candidate *candidate = search->found + search->count;
        const Candidate *warm = warm_starts ? most_probable(twin, search, earlier, least + RULED_OUT_COST) : 0;
        if (warm && warm->used > warm->aside)
            warm_starts--, copy_pose(candidate->pose, warm->pose);
        else if (cell_starts && next_start(twin, search, hypothesis, candidate->pose))
            warm_starts = 0, cell_starts--;
        else
            break;
        candidate->hypothesis = (int16_t)index;
        note(search, candidate->pose);
        if (refine(&twin->site, reading, hypothesis, shaded, hopeless, search->found, candidate))
            search->count++, note(search, candidate->pose);
    }
    search->tried_count = 0;
}

static const float *nearest_lamp(const Optics *optics, int column, const float *position)
{
    const float *nearest = lamp_of(optics, column), *end = lamp_of(optics, column + PHOTODIODES);
    for (const float *lamp = nearest + 3; lamp < end; lamp += 3)
        if (distance2(lamp, position) < distance2(nearest, position))
            nearest = lamp;
    return nearest;
}

/* The next candidate, as a start from the best pose moved by so much along x and y. */
static Candidate *carried(const Site *site, const Candidate *best, float x, float y, Search *search)
{
    Candidate *start = search->found + search->count;
    copy_pose(start->pose, best->pose);
    start->pose[X] = clamp(best->pose[X] + x, site->bounds[0][X], site->bounds[1][X]);
    start->pose[Y] = clamp(best->pose[Y] + y, site->bounds[0][Y], site->bounds[1][Y]);
    start->hypothesis = AS_CALIBRATED;
    return start;
}

/* Solve again from the other side, if the three strongest lamps hang in a row, or only two are lit. Near that
   row, the cells are too coarse to tell a place from its mirror image. */
static void solve_mirror_image(const Twin *twin, const Reading *reading, const Hypothesis *hypothesis,
                               Search *search)
{
    const Site *site = &twin->site;
    const Candidate *best = most_probable(twin, search, search->count, INFINITY);
    const int *columns = reading->slots.columns, lit = reading->slots.count > 2 && reading->signals[2] > site->dark;
    if (!best || reading->slots.count < 2 || PHOTODIODES > 1)
        return;
    const float *first = nearest_lamp(&site->optics, columns[0], best->pose);
    const float *second = nearest_lamp(&site->optics, columns[1], best->pose);
    const float *third = lit ? nearest_lamp(&site->optics, columns[2], best->pose) : second;
    const float across[3] = {first[Y] - second[Y], second[X] - first[X], 0}, length2 = dot(across, across);
    if (!(square(dot(across, third) - dot(across, first)) < length2 * square(twin->cells.pitch_m)))
        return;
    const float twice = 2 * (dot(across, best->pose) - dot(across, first)) / length2;
    Candidate *candidate = carried(site, best, -twice * across[X], -twice * across[Y], search);
    search->count += refine(site, reading, hypothesis, NO_SLOT, INFINITY, search->found, candidate);
}

#if SHARED
/* Solve again beside each candidate under another lamp, from the best pose carried over to that lamp. Where a
   ceiling repeats itself, no place must win only because its cell was the better start. */
static void solve_lookalikes(const Twin *twin, const Reading *reading, const Hypothesis *hypothesis, Search *search)
{
    const Candidate *best = most_probable(twin, search, search->count, INFINITY);
    const Candidate *end = search->found + search->count;
    const float *lamps = lamp_of(&twin->site.optics, reading->slots.columns[0]);
    for (const Candidate *rival = search->found; best && rival < end; rival++) {
        if (rival->lead == best->lead)
            continue;
        const float *there = lamps + 3 * rival->lead, *here = lamps + 3 * best->lead;
        Candidate *candidate = carried(&twin->site, best, there[X] - here[X], there[Y] - here[Y], search);
        if (distance2(candidate->pose, rival->pose) < square(CELL_REACH * twin->cells.pitch_m))
            search->count += refine(&twin->site, reading, hypothesis, NO_SLOT, INFINITY, search->found, candidate);
    }
}
#endif

/* Solve under as many hypotheses as the reading calls for. */
static void try_hypotheses(const Twin *twin, const Reading *reading, const Hypothesis *hypotheses,
                           Search *search)
{
    const int unknowns = unknowns_of(reading);
    int lit = 0, unchanged = 0, explained = 0;
    float least_cost = INFINITY;
    for (int slot = 0; slot < reading->slots.count; slot++)
        lit += reading->signals[slot] > greater(twin->site.noise.floor, 0);
    search->count = search->start_count = search->tried_count = search->whole_count = 0;
    for (int index = 0; index < HYPOTHESES; index++) {
        if (index == OTHER_LEVEL ? explained : unchanged && (twin->steady || index > DIMMED))
            continue;
        if (unchanged && (index == DISTURBED || index == DIMMED) && least_cost < UNUSUAL_COST)
            continue; /* no change could gain enough to pay for itself */
        if (search->near && index > AS_CALIBRATED && !unchanged)
            break; /* the whole search must follow anyway */
        /* A tilt takes two lamps to find and one to check. */
        if (index == TILTED && (lit < unknowns + 3 || hypotheses[index].tilt_sd <= hypotheses[0].tilt_sd))
            continue;
        int tries = index != LAMP_SHADED ? 1 : lit - PHOTODIODES >= unknowns ? STRONG_LAMPS : 0;
        for (int slot = 0; tries > 0 && (!slot || slot < lit); tries--, slot = next_channel(reading, slot)) {
            const int shaded = index == LAMP_SHADED ? slot : NO_SLOT;
            if (index == AS_CALIBRATED || index == LAMP_SHADED || index == OTHER_LEVEL)
                search_cells(twin, reading, shaded, search);
            make_room(twin, search);
            solve(twin, reading, hypotheses, index, shaded, search);
        }
        if (index == AS_CALIBRATED) {
            solve_mirror_image(twin, reading, hypotheses + index, search);
#if SHARED
            solve_lookalikes(twin, reading, hypotheses + index, search);
#endif
        }
        for (int each = 0; each < search->count; each++) {
            const Candidate *candidate = search->found + each;
            /* A place far outside the area, such as under the ceiling, is no likelier than another level. */
            explained |= explains(candidate, unknowns) && candidate->outside_cost < UNUSUAL_COST;
            if (index == AS_CALIBRATED) {
                least_cost = lesser(least_cost, candidate->cost);
                unchanged |= leaves_no_doubt(candidate, unknowns);
            }
        }
    }
}

/* Fill in a fix from the coarse search or from a position `near` it. Returns its best candidate, or null. */
static const Candidate *find_fix(const Twin *twin, const Reading *reading, int given, const float *near,
                                 Search *search, luxfix_fix *fix)
{
    const Hypothesis *hypotheses = twin->hypotheses[given];
    search->near = near;
    try_hypotheses(twin, reading, hypotheses, search);
    const Candidate *best = most_probable(twin, search, search->count, INFINITY);
    const int reason = best ? judge(twin, hypotheses, search->found, search->count, best, reading, fix)
                            : LUXFIX_REASON_UNEXPLAINED;
    fix->reason = reason;
    return reason < LUXFIX_REASON_DARK ? best : 0;
}

static int is_complete(const Optics *optics, const float *rss)
{
    for (int column = 0; column < optics->columns; column++)
        if (!isfinite(rss[column]))
            return 0;
    return 1;
}

static int is_as_calibrated(const Candidate *candidate)
{
    return (candidate->hypothesis == AS_CALIBRATED || candidate->hypothesis == DISTURBED) && !candidate->aside;
}

/* A fix from the last one, with no coarse search, or null if that is not safe. A changed site can explain too
   much almost anywhere, so the site as calibrated must leave no doubt of a place near the last. */
static const Candidate *follow(const Twin *twin, const Reading *reading, int given, const luxfix_fix *last,
                               Search *search, luxfix_fix *fix)
{
    const Site *site = &twin->site;
    const float near[3] = {last->x, last->y, LUXFIX_DIMS > 2 ? last->z : site->bounds[0][Z]};
    if (last->reason || !(last->radius95 > 0) || !isfinite(dot(near, near)))
        return 0;
    const int is_partial = reading->slots.count < SLOTS && reading->slots.count < site->optics.columns;
    if (is_partial || twin->cells.ambiguous[nearest_cell(&twin->cells, near)])
        return 0;
    const Candidate *best = find_fix(twin, reading, given, near, search, fix);
    if (fix->reason || !is_as_calibrated(best) || !leaves_no_doubt(best, unknowns_of(reading)))
        return 0;
    if (best->outside_cost >= UNUSUAL_COST) /* another level may put it anywhere */
        return 0;
    return distance2(best->pose, near) < square(CELL_REACH * twin->cells.pitch_m) ? best : 0;
}

/* Fill in a fix, with any heading however unsure, or else only the reason why there is none. */
static void locate_reading(const Twin *twin, const float *rss, const Reading *reading, int given,
                           const luxfix_fix *last, luxfix_fix *fix)
{
    Search search;
    const Candidate *best = last ? follow(twin, reading, given, last, &search, fix) : 0;
    if (!best)
        best = find_fix(twin, reading, given, 0, &search, fix);
    if (best && twin->correction.count && is_as_calibrated(best) && is_complete(&twin->site.optics, rss))
        correct(twin, rss, best->pose, reading->normal, fix);
}

#if ORIENTED
/* A given heading may be wrong, and then the light alone explains the reading better. */
static void doubt_heading(const Twin *twin, const float *rss, Reading *reading, int given, luxfix_fix *fix)
{
    const float heading = reading->heading;
    luxfix_fix unaided;
    reading->heading = NAN;
    locate_reading(twin, rss, reading, given, 0, &unaided);
    if (unaided.reason >= LUXFIX_REASON_LAMP_DIM)
        return;
    const float variance = square(unaided.heading_sd_deg / DEGREES) + square(twin->site.heading_sd);
    if (square(wrapped(unaided.heading_deg / DEGREES - heading)) > square(FIT_TEST_Z) * variance)
        *fix = unaided, fix->reason = LUXFIX_REASON_TURNED;
}
#endif

static int locate(const Twin *twin, const float *rss, const float *normal, float heading_deg,
                  const luxfix_fix *last, luxfix_fix *fix)
{
    const Site *site = &twin->site;
    Reading reading = {0};
    best_seen(site, rss, &reading);
    if (!reading.slots.count || reading.signals[0] <= site->dark)
        return no_fix(fix, LUXFIX_REASON_DARK);
    measure(&site->noise, &reading);
    const int given = face(site, normal, &reading);
    if (ORIENTED)
        reading.heading = isfinite(heading_deg) ? remainderf(heading_deg, 360) / DEGREES : NAN;

    locate_reading(twin, rss, &reading, given, last, fix);
#if ORIENTED
    if (has_heading(&reading) && fix->reason >= LUXFIX_REASON_LAMP_DIM)
        doubt_heading(twin, rss, &reading, given, fix);
#endif
    if (fix->reason >= LUXFIX_REASON_DARK)
        return no_fix(fix, fix->reason);
    if (!isfinite(fix->x + fix->y + fix->z + fix->radius95))
        return no_fix(fix, LUXFIX_REASON_UNEXPLAINED);
    if (ORIENTED && !(fix->heading_sd_deg < DEGREES * WIDEST_HEADING_SD_RAD))
        fix->heading_deg = fix->heading_sd_deg = NAN;
    return finish(fix, twin->plane_z, twin->max_radius);
}

int luxfix_locate_with_heading(const float rss[LUXFIX_LAMPS], const float *normal, float heading_deg,
                               const luxfix_fix *last, luxfix_fix *fix)
{
    return locate(&TWIN, rss, normal, heading_deg, last, fix);
}

int luxfix_locate_from(const float rss[LUXFIX_LAMPS], const float *normal, const luxfix_fix *last,
                       luxfix_fix *fix)
{
    return luxfix_locate_with_heading(rss, normal, NAN, last, fix);
}

int luxfix_locate(const float rss[LUXFIX_LAMPS], const float *normal, luxfix_fix *fix)
{
    return luxfix_locate_from(rss, normal, 0, fix);
}

#ifdef FUSED_SUMS
#pragma GCC pop_options
#endif
