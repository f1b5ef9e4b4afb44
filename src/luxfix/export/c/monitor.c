/* A covariance, a radius and a status for the method's position, from a second solution: a blend of the
   fingerprints that read most alike. Signals are sqrt((reading + OFFSET) / UNIT), in steps of SIGNAL_STEP. */

enum { STEADY_RADIUS = 3, SERVICE_RADIUS, PLACE_VALUES }; /* each row of PLACES begins with x, y and z */

typedef struct {
    long rows[BLENDED];
    float weights[BLENDED], excess; /* the misfit over its limit */
} blend;

static float signal_of(long row, int lamp) { return SIGNALS[row * LUXFIX_LAMPS + lamp]; }

/* Solve a positive definite system in place. */
static void solve(float matrix[BLENDED][BLENDED], float *vector)
{
    for (int pivot = 0; pivot < BLENDED; pivot++)
        for (int i = pivot + 1; i < BLENDED; i++) {
            const float factor = matrix[i][pivot] / matrix[pivot][pivot];
            for (int j = pivot + 1; j < BLENDED; j++)
                matrix[i][j] -= factor * matrix[pivot][j];
            vector[i] -= factor * vector[pivot];
        }
    for (int i = BLENDED - 1; i >= 0; i--) {
        for (int j = i + 1; j < BLENDED; j++)
            vector[i] -= matrix[i][j] * vector[j];
        vector[i] /= matrix[i][i];
    }
}

/* The fingerprints nearest over the measured lamps. */
static void find_fingerprints(const float *query, long *rows)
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
}

/* Fill `weights`, which sum to one, to minimise |query - blend|^2 + ridge |weights|^2. Returns the ridge.
   About the rows' mean, the condition number is under 1 + BLENDED / STIFFNESS however odd the query is, so
   floats are enough. */
static float find_weights(const float *query, const long *rows, float *weights)
{
    float gram[BLENDED][BLENDED] = {{0}}, scatter = 0, trace = 0;
    for (int i = 0; i < BLENDED; i++)
        weights[i] = 0;
    for (int lamp = 0; lamp < LUXFIX_LAMPS; lamp++) {
        float signals[BLENDED], mean = 0;
        if (isnan(query[lamp]))
            continue;
        for (int i = 0; i < BLENDED; i++)
            mean += signals[i] = signal_of(rows[i], lamp);
        mean /= BLENDED;
        for (int i = 0; i < BLENDED; i++) {
            scatter += (signals[i] - signals[0]) * (signals[i] - signals[0]);
            trace += (signals[i] - query[lamp]) * (signals[i] - query[lamp]);
            weights[i] += (signals[i] - mean) * (query[lamp] - mean);
            for (int j = 0; j < BLENDED; j++)
                gram[i][j] += (signals[i] - mean) * (signals[j] - mean);
        }
    }
    const float ridge = STIFFNESS * scatter / BLENDED + 1e-9f * (1 / (SIGNAL_STEP * SIGNAL_STEP) + trace);
    for (int i = 0; i < BLENDED; i++)
        gram[i][i] += ridge;
    solve(gram, weights);
    float shortfall = 1; /* of the sum: one, but for rounding */
    for (int i = 0; i < BLENDED; i++)
        shortfall -= weights[i];
    for (int i = 0; i < BLENDED; i++)
        weights[i] += shortfall / BLENDED;
    return ridge;
}

static float blended_signal(const blend *found, int lamp)
{
    float signal = 0;
    for (int i = 0; i < BLENDED; i++)
        signal += found->weights[i] * signal_of(found->rows[i], lamp);
    return signal;
}

static float blended_reading(const blend *found, int lamp)
{
    const float root = SIGNAL_STEP * fmaxf(blended_signal(found, lamp), 0.0f);
    return fmaxf(root * root * UNIT - OFFSET, FLOOR);
}

static void find_blend(const float *query, blend *found)
{
    find_fingerprints(query, found->rows);
    const float ridge = find_weights(query, found->rows, found->weights);
    float missed = 0;
    for (int i = 0; i < BLENDED; i++)
        missed += ridge * found->weights[i] * found->weights[i];
    for (int lamp = 0; lamp < LUXFIX_LAMPS; lamp++) {
        const float gap = blended_signal(found, lamp) - query[lamp];
        missed += isnan(query[lamp]) ? 0.0f : gap * gap;
    }
    found->excess = SIGNAL_STEP * sqrtf(missed) / MISFIT_LIMIT;
}

/* Blame a poor fit on one lamp, where the rest fit without it and no other would do as well. Spoils `query`. */
static void name_lamp(const float *rss, float *query, luxfix_fix *fix)
{
    float without[LUXFIX_LAMPS], runner_up = INFINITY; /* the least squared distance to a fingerprint */
    int suspect = 0;
    blend rest;
    for (int lamp = 0; lamp < LUXFIX_LAMPS; lamp++)
        without[lamp] = INFINITY;
    for (long row = 0; row < FINGERPRINTS; row++) {
        float total = 0;
        for (int lamp = 0; lamp < LUXFIX_LAMPS; lamp++) {
            const float gap = signal_of(row, lamp) - query[lamp];
            total += isnan(gap) ? 0.0f : gap * gap;
        }
        for (int lamp = 0; lamp < LUXFIX_LAMPS; lamp++) {
            const float gap = signal_of(row, lamp) - query[lamp];
            if (total - gap * gap < without[lamp])
                without[lamp] = total - gap * gap;
        }
    }
    for (int lamp = 1; lamp < LUXFIX_LAMPS; lamp++) {
        runner_up = fminf(runner_up, fmaxf(without[lamp], without[suspect]));
        suspect = without[lamp] < without[suspect] ? lamp : suspect;
    }
    query[suspect] = NAN;
    find_blend(query, &rest);
    if (rest.excess <= 1 && SIGNAL_STEP * sqrtf(runner_up - without[suspect]) > MISFIT_LIMIT) {
        const int dim = rss[suspect] < blended_reading(&rest, suspect);
        fix->reason = dim ? LUXFIX_REASON_LAMP_DIM : LUXFIX_REASON_LAMP_BRIGHT;
        fix->lamp = suspect;
    }
}

/* The mean of one of the radii about the blend's fingerprints, made `inflation` times wider. */
static float radius_near(const blend *found, int which, float inflation)
{
    float steps = 0;
    for (int i = 0; i < BLENDED; i++)
        steps += PLACES[PLACE_VALUES * found->rows[i] + which];
    return fminf(inflation * (PLACE_LOWS[which] + PLACE_STEPS[which] * steps / BLENDED), EXTENT_M);
}

/* Fill in the covariance and the radius of a fix that has its position and its reason. */
static void bound_error(const blend *found, float inflation, luxfix_fix *fix)
{
    float apart[3] = {fix->x, fix->y, LUXFIX_DIMS == 2 ? 0.0f : fix->z};
    const uint16_t *nearest = PLACES + PLACE_VALUES * found->rows[0];
    for (int axis = 0; axis < LUXFIX_DIMS; axis++) {
        apart[axis] -= PLACE_LOWS[axis] + PLACE_STEPS[axis] * nearest[axis];
        for (int i = 0; i < BLENDED; i++) {
            const float steps = (float)PLACES[PLACE_VALUES * found->rows[i] + axis] - nearest[axis];
            apart[axis] -= found->weights[i] * PLACE_STEPS[axis] * steps;
        }
    }
    const float separation = sqrtf(apart[0] * apart[0] + apart[1] * apart[1] + apart[2] * apart[2]);
    /* A reading that is not as surveyed says that the site is not steady, and the method may do anything. */
    const float share = fix->reason ? 1.0f : METHOD_SHARE, own = radius_near(found, STEADY_RADIUS, inflation);
    float *const cells[] = {&fix->cov_xx, &fix->cov_xy, &fix->cov_yy, &fix->cov_xz, &fix->cov_yz, &fix->cov_zz};
    for (int j = 0, cell = 0; j < 3; j++)
        for (int i = 0; i <= j; i++)
            *cells[cell++] = own * own * UNIT_COVARIANCE[3 * i + j] + share * share * apart[i] * apart[j];
    fix->radius95 = share * separation + own;
    if (fix->reason || !STEADY)
        fix->radius95 = fmaxf(fix->radius95, separation + radius_near(found, SERVICE_RADIUS, inflation));
}

int luxfix_locate(const float rss[LUXFIX_LAMPS], const float *normal, luxfix_fix *fix)
{
    float query[LUXFIX_LAMPS], filled[LUXFIX_LAMPS], position[3] = {0};
    int lit = 0, missing = 0, absent = LUXFIX_NO_LAMP;
    blend found;
    (void)normal; /* only the twin can use one */
    for (int lamp = 0; lamp < LUXFIX_LAMPS; lamp++) {
        const float level = fmaxf(rss[lamp], FLOOR);
        query[lamp] = isfinite(rss[lamp]) ? sqrtf((level + OFFSET) / UNIT) / SIGNAL_STEP : NAN;
        filled[lamp] = FLOOR > 0 ? level : rss[lamp];
        missing += !isfinite(rss[lamp]);
        lit += isfinite(rss[lamp]) && rss[lamp] > DARK;
    }
    if (lit < (missing ? LUXFIX_DIMS : 1))
        return no_fix(fix, lit ? LUXFIX_REASON_TOO_FEW_LAMPS : LUXFIX_REASON_DARK);
    find_blend(query, &found);

    /* The blend is less sure by the part of its rows' differences that lies in lamps not measured. */
    float seen = 1e-12f / (SIGNAL_STEP * SIGNAL_STEP), unseen = 0, brightest = DARK;
    for (int lamp = 0; lamp < LUXFIX_LAMPS; lamp++) {
        float scatter = 0;
        for (int i = 1; i < BLENDED; i++) {
            const float gap = signal_of(found.rows[i], lamp) - signal_of(found.rows[0], lamp);
            scatter += gap * gap;
        }
        if (isfinite(rss[lamp])) {
            seen += scatter;
            continue;
        }
        filled[lamp] = blended_reading(&found, lamp);
        unseen += filled[lamp] > DARK ? scatter : 0.0f;
        if (filled[lamp] > brightest)
            brightest = filled[lamp], absent = lamp;
    }
    predict(filled, position);
    if (!isfinite(found.excess) || !isfinite(position[0] + position[1] + position[2]))
        return no_fix(fix, LUXFIX_REASON_UNEXPLAINED);

    *fix = (luxfix_fix){.x = position[0], .y = position[1], .z = position[2], .lamp = LUXFIX_NO_LAMP};
    fix->heading_deg = fix->heading_sd_deg = NAN;
    if (found.excess > 1) {
        fix->reason = LUXFIX_REASON_POOR_FIT;
        name_lamp(rss, query, fix);
    } else if (absent != LUXFIX_NO_LAMP && lit < LUXFIX_DIMS + SPARE_LAMPS) {
        fix->reason = LUXFIX_REASON_LAMP_UNMEASURED;
        fix->lamp = absent;
    }
    bound_error(&found, fmaxf(found.excess, 1.0f) * (1 + unseen / seen), fix);
    return finish(fix, PLANE_Z, MAX_RADIUS_M);
}

int luxfix_locate_from(const float rss[LUXFIX_LAMPS], const float *normal, const luxfix_fix *last,
                       luxfix_fix *fix)
{
    (void)last; /* these methods have no search that a start could shorten */
    return luxfix_locate(rss, normal, fix);
}

int luxfix_locate_with_heading(const float rss[LUXFIX_LAMPS], const float *normal, float heading_deg,
                               const luxfix_fix *last, luxfix_fix *fix)
{
    (void)heading_deg; /* only the twin can use one */
    return luxfix_locate_from(rss, normal, last, fix);
}
