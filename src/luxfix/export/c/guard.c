/* A radius and a status for the method's position, from how the reading relates to the survey's
   fingerprints. Signals are sqrt((reading + OFFSET) / UNIT), here in multiples of SIGNAL_STEP. */

typedef struct {
    float rss[LUXFIX_LAMPS]; /* with the blend's values for lamps not measured */
    float position[3], strangeness, distance, spread, difficulty, leeway, sway;
} match;

/* Solve a positive definite system in place, for two right-hand sides. */
static void solve(float matrix[BLENDED][BLENDED], float *first, float *second)
{
    for (int pivot = 0; pivot < BLENDED; pivot++)
        for (int i = pivot + 1; i < BLENDED; i++) {
            const float factor = matrix[i][pivot] / matrix[pivot][pivot];
            for (int j = pivot + 1; j < BLENDED; j++)
                matrix[i][j] -= factor * matrix[pivot][j];
            first[i] -= factor * first[pivot], second[i] -= factor * second[pivot];
        }
    for (int i = BLENDED - 1; i >= 0; i--) {
        for (int j = i + 1; j < BLENDED; j++)
            first[i] -= matrix[i][j] * first[j], second[i] -= matrix[i][j] * second[j];
        first[i] /= matrix[i][i], second[i] /= matrix[i][i];
    }
}

/* A signal's slope along the level common to all lamps. */
static float by_level(float rss, float signal)
{
    const int lit = isfinite(rss) && rss > fmaxf(FLOOR, 0.0f);
    return lit ? rss / UNIT / (2 * SIGNAL_STEP * SIGNAL_STEP * signal) : 0.0f;
}

/* Fill `weights`, which sum to one, to minimise |query - blend|^2 + ridge |weights|^2, and `shifts` with
   their slopes along the level. Returns the ridge. About the rows' mean, the condition number is under
   1 + BLENDED / STIFFNESS however strange the query is, so floats are enough. */
static float blend(const float *rss, const float *query, const long *rows, float *weights, float *shifts)
{
    float gram[BLENDED][BLENDED] = {{0}}, scatter = 0, trace = 0;
    for (int i = 0; i < BLENDED; i++)
        weights[i] = shifts[i] = 0;
    for (int lamp = 0; lamp < LUXFIX_LAMPS; lamp++) {
        float signals[BLENDED], mean = 0;
        if (isnan(query[lamp]))
            continue;
        for (int i = 0; i < BLENDED; i++)
            mean += signals[i] = SIGNALS[rows[i] * LUXFIX_LAMPS + lamp];
        mean /= BLENDED;
        const float slope = by_level(rss[lamp], query[lamp]);
        for (int i = 0; i < BLENDED; i++) {
            scatter += (signals[i] - signals[0]) * (signals[i] - signals[0]);
            trace += (signals[i] - query[lamp]) * (signals[i] - query[lamp]);
            weights[i] += (signals[i] - mean) * (query[lamp] - mean);
            shifts[i] += (signals[i] - mean) * slope;
            for (int j = 0; j < BLENDED; j++)
                gram[i][j] += (signals[i] - mean) * (signals[j] - mean);
        }
    }
    const float ridge = STIFFNESS * scatter / BLENDED + 1e-9f * (1 / (SIGNAL_STEP * SIGNAL_STEP) + trace);
    for (int i = 0; i < BLENDED; i++)
        gram[i][i] += ridge;
    solve(gram, weights, shifts);
    float excess = -1; /* of the sum, from rounding */
    for (int i = 0; i < BLENDED; i++)
        excess += weights[i];
    for (int i = 0; i < BLENDED; i++)
        weights[i] -= excess / BLENDED;
    return ridge;
}

/* The fingerprints nearest over the measured lamps. Returns the least squared distance. */
static float find_fingerprints(const float *query, long *rows)
{
    float distances[BLENDED];
    for (int place = 0; place < BLENDED; place++)
        rows[place] = place, distances[place] = INFINITY;
    for (long row = 0; row < FINGERPRINTS; row++) {
        const uint16_t *signals = SIGNALS + row * LUXFIX_LAMPS;
        const float worst = distances[BLENDED - 1];
        float sum = 0;
        for (int lamp = 0; lamp < LUXFIX_LAMPS && sum < worst; lamp++)
            if (!isnan(query[lamp]))
                sum += (signals[lamp] - query[lamp]) * (signals[lamp] - query[lamp]);
        if (sum < worst)
            keep_nearest(rows, distances, BLENDED, row, sum);
    }
    return distances[0];
}

static void match_reading(const float *rss, match *out)
{
    float query[LUXFIX_LAMPS], weights[BLENDED], shifts[BLENDED], spread2 = 0, sway2 = 0;
    long rows[BLENDED];
    for (int lamp = 0; lamp < LUXFIX_LAMPS; lamp++) {
        const float level = fmaxf(rss[lamp], FLOOR);
        query[lamp] = isfinite(rss[lamp]) ? sqrtf((level + OFFSET) / UNIT) / SIGNAL_STEP : NAN;
        out->rss[lamp] = FLOOR > 0 ? level : rss[lamp];
    }
    out->distance = SIGNAL_STEP * sqrtf(find_fingerprints(query, rows));
    const float ridge = blend(rss, query, rows, weights, shifts);
    /* What the blend misses of the query, what it cannot mimic of a change of level, and their overlap. */
    float missed = 0, unexplained = 1e-12f / (SIGNAL_STEP * SIGNAL_STEP), overlap = 0;
    for (int place = 0; place < BLENDED; place++) {
        missed += ridge * weights[place] * weights[place];
        unexplained += ridge * shifts[place] * shifts[place];
    }
    for (int lamp = 0; lamp < LUXFIX_LAMPS; lamp++) {
        const float slope = by_level(rss[lamp], query[lamp]), first = SIGNALS[rows[0] * LUXFIX_LAMPS + lamp];
        float signal = 0, mimicked = 0;
        for (int place = 0; place < BLENDED; place++) {
            signal += weights[place] * SIGNALS[rows[place] * LUXFIX_LAMPS + lamp];
            mimicked += shifts[place] * (SIGNALS[rows[place] * LUXFIX_LAMPS + lamp] - first);
        }
        if (isnan(query[lamp])) {
            const float root = SIGNAL_STEP * fmaxf(signal, 0.0f);
            out->rss[lamp] = fmaxf(root * root * UNIT - OFFSET, FLOOR);
        } else {
            missed += (signal - query[lamp]) * (signal - query[lamp]);
            unexplained += (slope - mimicked) * (slope - mimicked);
            overlap += (query[lamp] - signal) * slope;
        }
    }
    out->strangeness = SIGNAL_STEP * sqrtf(missed);
    out->leeway = leeway(overlap / unexplained, LEVEL_NOISE / (SIGNAL_STEP * sqrtf(unexplained)));

    const uint16_t *nearest = PLACES + 4 * rows[0]; /* x, y, z and difficulty */
    for (int axis = 0; axis < 3; axis++) {
        out->position[axis] = PLACE_LOWS[axis] + PLACE_STEPS[axis] * nearest[axis];
        float sway = 0;
        for (int place = 0; place < BLENDED; place++) {
            const float gap = PLACE_STEPS[axis] * ((float)PLACES[4 * rows[place] + axis] - nearest[axis]);
            out->position[axis] += weights[place] * gap;
            spread2 += gap * gap / BLENDED;
            sway += shifts[place] * gap;
        }
        sway2 += sway * sway;
    }
    out->spread = sqrtf(spread2), out->sway = sqrtf(sway2);
    out->difficulty = PLACE_LOWS[3];
    for (int place = 0; place < BLENDED; place++)
        out->difficulty += PLACE_STEPS[3] * PLACES[4 * rows[place] + 3] / BLENDED;
}

int luxfix_locate(const float rss[LUXFIX_LAMPS], const float *normal, luxfix_fix *fix)
{
    float position[3] = {0}, dissent2 = 0;
    int lit = 0, missing = 0;
    match found;
    (void)normal; /* only the twin can use one */
    *fix = (luxfix_fix){NAN, NAN, NAN, NAN};
    for (int lamp = 0; lamp < LUXFIX_LAMPS; lamp++) {
        missing += !isfinite(rss[lamp]);
        lit += isfinite(rss[lamp]) && rss[lamp] > DARK;
    }
    if (lit < (missing ? LUXFIX_DIMS : 1))
        return LUXFIX_NO_FIX;
    match_reading(rss, &found);
    predict(found.rss, position);

    for (int axis = 0; axis < LUXFIX_DIMS; axis++)
        dissent2 += (position[axis] - found.position[axis]) * (position[axis] - found.position[axis]);
    const float remoteness = expf(DISTANCE_POWER * logf(0.2f + 0.8f * found.distance / USUAL_DISTANCE));
    const float scale = found.difficulty * remoteness + DISSENT_WEIGHT * sqrtf(dissent2);
    const float excess = found.strangeness / STRANGEST;
    if (!isfinite(MULTIPLE * scale) || !isfinite(found.strangeness))
        return LUXFIX_NO_FIX;
    float radius = fmaxf(MULTIPLE * scale, RESOLUTION_M);
    const int degraded = missing || excess > 1;
    if (degraded) /* the survey says nothing of such a reading, so its neighbours' spread has to */
        radius = fmaxf(radius, fminf(radius + found.spread * fmaxf(excess, 1.0f), 1.5f * EXTENT_M));
    radius = with_drift(radius, found.sway, found.leeway);
    *fix = (luxfix_fix){position[0], position[1], LUXFIX_DIMS == 2 ? PLANE_Z : position[2], radius};
    return degraded ? LUXFIX_DEGRADED : LUXFIX_OK;
}
