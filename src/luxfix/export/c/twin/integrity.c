/* A fix's covariance, radius and reason, by solution separation (positioning/integrity.py): the radius
   reaches every candidate that the reading does not rule out, and that candidate's own radius beyond. */

static inline float cube(float value) { return value * value * value; }

/* The radius that holds 95% of a Gaussian error with this covariance. */
static float radius_of(const float *covariance)
{
    const float total = trace(covariance);
    float squares = 0;
    for (int cell = 0; cell < COVARIANCE; cell++)
        squares += (cell == XX || cell == YY || cell == ZZ ? 1 : 2) * square(covariance[cell] / total);
    const float spread = 2 * squares / 9;
    return sqrtf(total * cube(1 - spread + NORMAL_95 * sqrtf(spread)));
}

/* The test of fit, by Wilson and Hilferty's quantile of chi-squared. */
static float most_cost(int spare_lamps)
{
    const float spare = greater((float)spare_lamps, 1), spread = 2 / (9 * spare);
    return COST_PER_LAMP * spare * cube(1 - spread + FIT_TEST_Z * sqrtf(spread));
}

/* How many columns a fix uses up: one for each axis, and one for a heading that it has to find. */
static inline int unknowns_of(const Reading *reading)
{
    return LUXFIX_DIMS + (ORIENTED && !has_heading(reading));
}

static int explains(const Candidate *candidate, int unknowns)
{
    return candidate->misfit < most_cost(candidate->used - unknowns);
}

/* Whether every lamp agrees, and the strongest do among themselves, so that faint ones hide nothing. */
static int leaves_no_doubt(const Candidate *candidate, int unknowns)
{
    return explains(candidate, unknowns) && !candidate->aside &&
           candidate->strong_cost < most_cost(STRONG_LAMPS * PHOTODIODES - unknowns);
}

/* Whether it explains the reading with no change but a dimmer's, in the noise that rows left out showed. Ordinary
   service explains far larger changes too, at a wrong place. So does a dimmer, unless there are spare lamps for
   a level, an offset and two tilts. */
static int is_unchanged(const Site *site, const Candidate *candidate, int unknowns)
{
    const int spare = candidate->used - unknowns;
    const int allowed = candidate->hypothesis == AS_CALIBRATED || (candidate->hypothesis == DIMMED && spare >= 4);
    return allowed && candidate->misfit < square(lesser(site->radius_scale, 1)) * most_cost(spare);
}

/* The cost by which a candidate can be ruled out. It is infinite for those that set no radius. */
static float objection(const Candidate *candidate)
{
    if (candidate->hypothesis == AS_CALIBRATED)
        return candidate->misfit;
    /* To leave the area just when the site has changed takes two coincidences. A level far from the
       calibrated one is less likely than one near it. */
    if (candidate->hypothesis == IN_SERVICE_DIMMER || candidate->hypothesis == IN_SERVICE_BRIGHTER)
        return candidate->misfit + candidate->outside_cost + COMMON_COST;
    if (candidate->hypothesis == IN_SERVICE || candidate->hypothesis == LAMP_SHADED)
        return candidate->misfit + candidate->outside_cost;
    return INFINITY;
}

/* How much worse a candidate must fit to be left outside the radius. To take one lamp of a shared channel for
   another is to be metres off, which needs decisive evidence. */
static inline float ruled_out_cost(const Site *site, const Candidate *candidate, const Candidate *best)
{
#if SHARED
    if (candidate->lead != best->lead)
        return OTHER_LAMP_COST * (candidate->hypothesis == AS_CALIBRATED ? square(greater(site->radius_scale, 1)) : 1);
#else
    (void)site, (void)candidate, (void)best;
#endif
    return RULED_OUT_COST;
}

/* Fill in a fix about the best of the candidates, and return its reason. */
static int judge(const Twin *twin, const Hypothesis *hypotheses, const Candidate *found, int count,
                 const Candidate *best, const Reading *reading, luxfix_fix *fix)
{
    const Site *site = &twin->site;
    const int unknowns = unknowns_of(reading), spare = best->used - unknowns;
    if (spare < 0 || best->aside > spare)
        return best->aside > 1 ? LUXFIX_REASON_UNEXPLAINED : LUXFIX_REASON_TOO_FEW_LAMPS;

    /* The noise of one reading is itself unsure, and a reading that fits worse than most is further off too. */
    const float noisiness = (NOISE_LAMPS + best->misfit / COST_PER_LAMP) / (NOISE_LAMPS + (float)spare);
    const float map_error = site->map_error.step * *nearest_node(&site->map_error, best->pose);
    const float unseen = square(site->radius_scale * site->jitter_m) + square(map_error);
    float scale2 = square(site->radius_scale) * noisiness, covariance[COVARIANCE];
    if (best->hypothesis != AS_CALIBRATED) /* a close fit says nothing of how far the site has changed */
        scale2 = greater(scale2, 1);
    for (int cell = 0; cell < COVARIANCE; cell++)
        covariance[cell] = scale2 * best->covariance[cell];
    covariance[XX] += unseen, covariance[YY] += unseen, covariance[ZZ] += LUXFIX_DIMS > 2 ? unseen : 0.0f;
    const float own = radius_of(covariance), unscaled = radius_of(best->covariance);
    *fix = (luxfix_fix){best->pose[X], best->pose[Y], best->pose[Z], own,
                        covariance[XX], covariance[XY], covariance[YY],
                        covariance[XZ], covariance[YZ], covariance[ZZ], LUXFIX_REASON_NONE, LUXFIX_NO_LAMP,
                        NAN, NAN, 1};
    if (ORIENTED) {
        fix->heading_deg = DEGREES * wrapped(best->pose[HEADING]);
        fix->heading_sd_deg = DEGREES * sqrtf(scale2 * best->covariance[HEADING_VARIANCE]);
    }

    /* If the reading shows a change, the best candidate's own spread is already that of a bias. */
    const int in_service = best->hypothesis >= IN_SERVICE && best->hypothesis <= IN_SERVICE_BRIGHTER;
    const float shown2 = in_service ? square(unscaled) : 0.0f;
    float least = INFINITY;
    int explained = 0, second_place = 0;
    for (const Candidate *candidate = found; candidate < found + count; candidate++) {
        least = lesser(least, objection(candidate));
        fix->changed &= !is_unchanged(site, candidate, unknowns);
        explained |= explains(candidate, unknowns) && !hypotheses[candidate->hypothesis].reason;
    }
    for (const Candidate *candidate = found; candidate < found + count; candidate++) {
        const float excess = objection(candidate) - least, ruled_out = ruled_out_cost(site, candidate, best);
        if (excess < ruled_out) {
            const float apart = sqrtf(distance2(candidate->pose, best->pose));
            const float wider2 = greater(square(radius_of(candidate->covariance)) - square(unscaled), 0);
            const float around2 = square(own) + wider2 + BIAS_CROSS_TERM * sqrtf(unseen * (shown2 + wider2));
            /* A candidate that fits worse has less of the cost left to spend on the places around it. */
            const float around = sqrtf(around2 * (1 - excess / ruled_out));
            if (apart + around > fix->radius95)
                fix->radius95 = apart + around, second_place = apart > around;
            if (ORIENTED) { /* two deviations reach the other candidates, as the radius does */
                const float turn = DEGREES * wrapped(candidate->pose[HEADING] - best->pose[HEADING]);
                fix->heading_sd_deg = greater(fix->heading_sd_deg, fabsf(turn) / 2);
            }
        }
    }

    if (!explained) {
        const int reason = hypotheses[best->hypothesis].reason;
        if (reason && explains(best, unknowns))
            return reason;
        fix->radius95 *= sqrtf(greater(noisiness, 1));
        if (!best->aside)
            return LUXFIX_REASON_POOR_FIT;
    } else if (spare > 0 && fix->radius95 <= twin->max_radius) {
        return LUXFIX_REASON_NONE;
    }
    if (best->aside) {
        fix->lamp = reading->slots.columns[best->suspect];
        return best->suspect_error > 0 ? LUXFIX_REASON_LAMP_DIM : LUXFIX_REASON_LAMP_BRIGHT;
    }
    if (spare == 0)
        return LUXFIX_REASON_UNCHECKED;
    return second_place ? LUXFIX_REASON_SECOND_PLACE : LUXFIX_REASON_TOO_WIDE;
}
