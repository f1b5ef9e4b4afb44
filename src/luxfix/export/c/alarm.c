/* The alarm: Page's cumulative sum of the places that fit badly, as luxfix has it for a method that cannot learn. */

/* Whether the pattern of the light has changed enough for a new place, which then becomes the last. */
static int is_new_place(float *last, const float *rss, int columns)
{
    float own = 0, other = 0, product = 0;
    for (int column = 0; column < columns; column++)
        if (isfinite(rss[column])) {
            own += rss[column] * rss[column];
            other += last[column] * last[column];
            product += rss[column] * last[column];
        }
    if (!(own > 0 && product <= $same_place * sqrtf(own) * sqrtf(other)))
        return 0;
    for (int column = 0; column < columns; column++)
        last[column] = isfinite(rss[column]) ? rss[column] : 0;
    return 1;
}

int luxfix_watch(luxfix_alarm *alarm, const float *rss, int columns, luxfix_fix *fix)
{
    const int reason = fix->reason, misfit = fix->changed || $misfit;
    if (columns > LUXFIX_ALARM_COLUMNS)
        columns = LUXFIX_ALARM_COLUMNS;
    if (is_new_place(alarm->last, rss, columns) && (misfit || reason < LUXFIX_REASON_CLIPPED)) {
        alarm->evidence += misfit ? $misfit_evidence : -1;
        alarm->evidence = alarm->evidence < 0 ? 0 : alarm->evidence > $most_evidence ? $most_evidence : alarm->evidence;
        if (alarm->evidence >= $alarm_evidence || !alarm->evidence)
            alarm->raised = alarm->evidence != 0;
    }
    if (reason >= LUXFIX_REASON_DARK)
        return LUXFIX_NO_FIX;
    if (alarm->raised || (fix->changed && !reason)) {
        fix->reason = LUXFIX_REASON_CHANGED;
        fix->lamp = LUXFIX_NO_LAMP;
    }
    return fix->reason ? LUXFIX_DEGRADED : LUXFIX_OK;
}
