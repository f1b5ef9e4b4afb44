/* A window is a quadratic offset plus a sinusoid for each tone, fitted by least squares under a Hann
   taper. The two end samples have next to no weight, and are left out. */

enum { DRIFT_TERMS = 3, LAMP_TERMS = DRIFT_TERMS + 2 * LUXFIX_LAMPS, TAPER = LUXFIX_TERMS };
#define FULL_TURN 4294967296.0f /* phases are 32-bit fractions of a turn, and wrap by themselves */

typedef struct {
    float terms[LUXFIX_TERMS + 2]; /* 1, u, u^2, then a cosine and a sine for each tone and for the taper */
    float turns[2 * LUXFIX_TONES + 2];
} oscillators;

static void set_phasor(float *phasor, uint32_t phase)
{
    const float angle = 6.2831853f / FULL_TURN * (float)phase;
    phasor[0] = cosf(angle), phasor[1] = sinf(angle);
}

/* Move the terms on to sample n, counting up from 1, and return the taper there. */
static float advance(const luxfix_demodulator *demodulator, long n, oscillators *bank)
{
    const float u = 2 * (float)n / (float)demodulator->length - 1;
    bank->terms[0] = 1, bank->terms[1] = u, bank->terms[2] = u * u;
    for (int tone = 0; tone <= LUXFIX_TONES; tone++) {
        float *phasor = bank->terms + DRIFT_TERMS + 2 * tone, *turn = bank->turns + 2 * tone;
        if (n == 1)
            set_phasor(turn, demodulator->steps[tone]);
        if (n % 128 == 1) { /* before rounding can build up */
            set_phasor(phasor, demodulator->steps[tone] * (uint32_t)n);
        } else {
            const float cosine = phasor[0], sine = phasor[1];
            phasor[0] = cosine * turn[0] - sine * turn[1], phasor[1] = sine * turn[0] + cosine * turn[1];
        }
    }
    return 0.5f - 0.5f * bank->terms[TAPER];
}

/* One step of inverting a symmetric matrix in place: after every term's, it is minus the inverse. */
static void sweep(float (*matrix)[LUXFIX_TERMS], int term, float reciprocal)
{
    for (int i = 0; i < LUXFIX_TERMS; i++)
        for (int j = 0; j < LUXFIX_TERMS; j++)
            if (i != term && j != term)
                matrix[i][j] -= matrix[i][term] * reciprocal * matrix[term][j];
    for (int i = 0; i < LUXFIX_TERMS; i++)
        matrix[term][i] = matrix[i][term] = matrix[i][term] * reciprocal;
    matrix[term][term] = -reciprocal;
}

static int can_measure(float rate_hz, float bin_hz)
{
    for (int lamp = 0; lamp < LUXFIX_LAMPS; lamp++) {
        if (TONES_HZ[lamp] > rate_hz / 2 - 0.999f * bin_hz || TONES_HZ[lamp] < 2.999f * bin_hz)
            return 0;
        for (int other = 0; other < lamp; other++)
            if (fabsf(TONES_HZ[lamp] - TONES_HZ[other]) < 0.99f * bin_hz)
                return 0;
    }
    return 1;
}

int luxfix_demodulator_init(luxfix_demodulator *demodulator, float rate_hz, float window_s)
{
    const float length = rintf(rate_hz * window_s);
    float (*matrix)[LUXFIX_TERMS] = demodulator->unmix, ceilings[LAMP_TERMS] = {0};
    oscillators bank = {{0}, {0}};
    demodulator->lowest = demodulator->seen_low = -INFINITY;
    demodulator->highest = demodulator->seen_high = INFINITY;
    demodulator->length = 0;
    if (!(length >= 16 && length <= 1048576) || !can_measure(rate_hz, rate_hz / length))
        return 1;
    demodulator->length = (long)length;
    for (int tone = 0; tone <= LUXFIX_TONES; tone++) {
        const float turns = tone < LUXFIX_TONES ? TONES_HZ[tone] / rate_hz : 1 / length;
        demodulator->steps[tone] = (uint32_t)(FULL_TURN * (turns - floorf(turns)));
    }
    for (int i = 0; i < LUXFIX_TERMS; i++)
        for (int j = 0; j < LUXFIX_TERMS; j++)
            matrix[i][j] = 0;
    for (long n = 1; n < demodulator->length - 1; n++) {
        const float taper = advance(demodulator, n, &bank);
        for (int i = 0; i < LUXFIX_TERMS; i++)
            for (int j = 0; j <= i; j++)
                matrix[j][i] = matrix[i][j] += taper * bank.terms[i] * bank.terms[j];
    }
    for (int term = 0; term < LAMP_TERMS; term++)
        sweep(matrix, term, 1 / matrix[term][term]);
    for (int i = DRIFT_TERMS; i < LAMP_TERMS; i++)
        ceilings[i] = -MOST_ADDED_VARIANCE * matrix[i][i];

    /* A mains line that aliases too near a lamp would cost it too much in noise, and is left out. */
    for (int term = LAMP_TERMS; term < LUXFIX_TERMS; term++) {
        const float pivot = matrix[term][term];
        int kept = pivot > 1e-5f * length;
        for (int i = DRIFT_TERMS; i < LAMP_TERMS && kept; i++)
            kept = matrix[i][term] * matrix[i][term] / pivot - matrix[i][i] < ceilings[i];
        sweep(matrix, term, kept ? 1 / pivot : 0.0f);
    }
    return 0;
}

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
            const float value = sign * (float)samples[n];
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
static int is_faulty(luxfix_demodulator *demodulator, const LUXFIX_SAMPLE *samples, long count)
{
    const long few = (long)fmaxf(3.0f, rintf(CLIPPED_SHARE * (float)count));
    float low = demodulator->lowest, high = demodulator->highest, least = INFINITY, most = -INFINITY;
    long under = 0, over = 0;
    for (long n = 0; n < count; n++) {
        const float value = (float)samples[n];
        if (!isfinite(value))
            return 1;
        least = value < least ? value : least, most = value > most ? value : most;
    }
    if (!isfinite(low) || !isfinite(high)) {
        const float reach = (most - least) / 8;
        if (reach == 0)
            return 1;
        low = least < demodulator->seen_low ? -INFINITY : demodulator->seen_low;
        high = most > demodulator->seen_high ? INFINITY : demodulator->seen_high;
        demodulator->seen_low = low = is_piled(samples, count, -1, few, reach) ? least : low;
        demodulator->seen_high = high = is_piled(samples, count, 1, few, reach) ? most : high;
    }
    for (long n = 0; n < count; n++)
        under += (float)samples[n] <= low, over += (float)samples[n] >= high;
    return under >= few || over >= few;
}

int luxfix_demodulate(luxfix_demodulator *demodulator, const LUXFIX_SAMPLE *samples, float rss[LUXFIX_LAMPS])
{
    float sums[LUXFIX_TERMS] = {0};
    oscillators bank = {{0}, {0}};
    for (int lamp = 0; lamp < LUXFIX_LAMPS; lamp++)
        rss[lamp] = NAN;
    if (!demodulator->length || is_faulty(demodulator, samples + 1, demodulator->length - 2))
        return 1;
    const float offset = (float)samples[demodulator->length / 2]; /* left in, it would take the digits */
    for (long n = 1; n < demodulator->length - 1; n++) {
        const float value = advance(demodulator, n, &bank) * ((float)samples[n] - offset);
        for (int i = 0; i < LUXFIX_TERMS; i++)
            sums[i] += value * bank.terms[i];
    }
    for (int lamp = 0; lamp < LUXFIX_LAMPS; lamp++) {
        float cosine = 0, sine = 0;
        for (int i = 0; i < LUXFIX_TERMS; i++) {
            cosine += demodulator->unmix[DRIFT_TERMS + 2 * lamp][i] * sums[i];
            sine += demodulator->unmix[DRIFT_TERMS + 2 * lamp + 1][i] * sums[i];
        }
        rss[lamp] = hypotf(cosine, sine);
    }
    return 0;
}
