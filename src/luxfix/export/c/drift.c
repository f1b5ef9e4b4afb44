/* Allowing for all lamps having dimmed or brightened together, where a reading cannot show it. */

static float leeway(float level, float deviation)
{
    return fminf(fabsf(level) + 3 * deviation, MOST_DRIFT);
}

static float with_drift(float radius, float sway, float own_leeway)
{
    const float carried = sway * fminf(own_leeway, 3 * (own_leeway - USUAL_LEEWAY));
    return fmaxf(radius, carried + radius / 2);
}
