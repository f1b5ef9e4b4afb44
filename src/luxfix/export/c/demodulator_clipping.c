/* Whether the highest value, or with a `sign` of -1 the lowest, is far fuller than all those within `reach`
   of it. Clean square waves, which have under nine levels, do not count. Each level takes a pass over the
   samples, which saves sorting a copy. */
static int is_piled(const LUXFIX_SAMPLE *samples, long count, float sign, long few, float reach)
{
    float top = 0, above = INFINITY;
    long pile = 0;
    for (int depth = 0; depth < 64; depth++) {
        float level = -INFINITY;
        long same = 0;
        for (long n = 0; n < count; n++) {
            const float value = sign * (float)samples[n * LUXFIX_PHOTODIODES];
            if (value < above && value >= level)
                same = value > level ? 1 : same + 1, level = value;
        }
        if (depth == 0)
            pile = same, top = level;
        const int behind = depth > 0 && (depth < 4 || top - level < reach);
        if (!same || pile < few || (behind && pile <= 3 * same + CHANCE_COUNT))
            return 0;
        if (!behind && depth >= 8)
            break;
        above = level;
    }
    return 1;
}

/* A limit that a pile has shown is remembered, to catch lighter clipping, until a sample passes it. */
static int is_faulty(const luxfix_demodulator *demodulator, float seen[2], const LUXFIX_SAMPLE *samples, long count)
{
    const long few = (long)fmaxf(3.0f, rintf(CLIPPED_SHARE * (float)count));
    float low = demodulator->lowest, high = demodulator->highest, least = INFINITY, most = -INFINITY;
    long under = 0, over = 0;
    for (long n = 0; n < count; n++) {
        const float value = (float)samples[n * LUXFIX_PHOTODIODES];
        if (!isfinite(value))
            return 1;
        least = value < least ? value : least, most = value > most ? value : most;
    }
    if (!isfinite(low) || !isfinite(high)) {
        const float reach = (most - least) / 8;
        if (reach == 0)
            return 1;
        low = least < seen[0] ? -INFINITY : seen[0];
        high = most > seen[1] ? INFINITY : seen[1];
        seen[0] = low = is_piled(samples, count, -1, few, reach) ? least : low;
        seen[1] = high = is_piled(samples, count, 1, few, reach) ? most : high;
    }
    for (long n = 0; n < count; n++) {
        const float value = (float)samples[n * LUXFIX_PHOTODIODES];
        under += value <= low, over += value >= high;
    }
    return under >= few || over >= few;
}
