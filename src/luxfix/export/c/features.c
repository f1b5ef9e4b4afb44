/* Readings as the inputs of a method. `scaling` has each lamp's centre, then each lamp's scale. */
static void features(const float *rss, int root, const float *scaling, float *out)
{
    for (int lamp = 0; lamp < LUXFIX_LAMPS; lamp++) {
        const float value = root ? sqrtf(fmaxf(rss[lamp], 0.0f)) : rss[lamp];
        out[lamp] = (value - scaling[lamp]) / scaling[LUXFIX_LAMPS + lamp];
    }
}
