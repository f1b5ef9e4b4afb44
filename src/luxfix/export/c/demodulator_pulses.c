/* Lamps that are switched between two levels. Subtracting their waves removes all their harmonics. */

enum { PHASES = LUXFIX_FOLDS, COUNTS = 0, LIGHT = 1 };

typedef struct {
    int rise, width; /* in steps of the cycle */
    float height;
} pulse;

static int step_of(const oscillators *bank, int lamp) { return (int)(bank->phases[lamp] >> (32 - PHASE_BITS)); }
static int within_cycle(int step) { return (int)((unsigned)step % PHASES); }
static int is_on(pulse wave, int step) { return within_cycle(step - wave.rise) < wave.width; }
static float duty_of(pulse wave) { return (float)wave.width / PHASES; }

/* For a height of one. */
static phasor fundamental_of(pulse wave)
{
    const float size = 2 / HALF_TURN * sinf(HALF_TURN * duty_of(wave));
    const phasor turn = phasor_at(-HALF_TURN * (float)(2 * wave.rise + wave.width) / PHASES);
    return (phasor){size * turn.re, size * turn.im};
}

/* Where a curve times `sign` is highest. Steps that no sample falls in make a plateau, whose middle is taken. */
static int summit_of(const float *curve, float sign)
{
    int highest = 0, offsets = 0, count = 0;
    float lowest = INFINITY;
    for (int step = 0; step < PHASES; step++) {
        highest = sign * curve[step] > sign * curve[highest] ? step : highest;
        lowest = fminf(lowest, sign * curve[step]);
    }
    const float top = sign * curve[highest];
    for (int step = 0; step < PHASES; step++)
        if (sign * curve[step] >= top - PLATEAU * (top - lowest))
            offsets += within_cycle(step - highest + PHASES / 2) - PHASES / 2, count++;
    return highest + (count ? (int)floorf((float)offsets / (float)count + 0.5f) : 0);
}

/* Summed along the cycle, the folded light less its mean falls while a lamp is off and climbs while it is on. */
static void find_edges(float (*fold)[PHASES], pulse *wave)
{
    float light = 0, count = 0, running = 0;
    for (int step = 0; step < PHASES; step++)
        light += fold[LIGHT][step], count += fold[COUNTS][step];
    for (int step = 0; step < PHASES; step++)
        fold[LIGHT][step] = running += fold[LIGHT][step] - fold[COUNTS][step] * light / count;
    wave->rise = summit_of(fold[LIGHT], -1) + 1;
    const int width = within_cycle(summit_of(fold[LIGHT], 1) + 1 - wave->rise);
    wave->width = width < NARROWEST ? NARROWEST : width > PHASES - NARROWEST ? PHASES - NARROWEST : width;
}

static void add_to_fold(const window_fit *fit, const oscillators *bank, int lamp, float light)
{
    fit->demodulator->folds[lamp][COUNTS][step_of(bank, lamp)] += bank->taper;
    fit->demodulator->folds[lamp][LIGHT][step_of(bank, lamp)] += bank->taper * light;
}

static float residual_of(const window_fit *fit, const oscillators *bank, const float *terms, const float *weights)
{
    float residual = bank->sample;
    for (int i = 0; i < all_terms(fit); i++)
        residual -= weights[i] * terms[i];
    return residual;
}

/* A pulse takes the place of its lamp's cosine, and the sine is zero. */
static void set_pulse_terms(const window_fit *fit, const oscillators *bank, const pulse *waves, float *terms)
{
    memcpy(terms, bank->terms, sizeof bank->terms);
    for (int lamp = 0; lamp < fit->tones.channels; lamp++) {
        terms[2 * lamp] = (float)is_on(waves[lamp], step_of(bank, lamp)) - duty_of(waves[lamp]);
        terms[2 * lamp + 1] = 0;
    }
}

static void set_pulse_weights(const window_fit *fit, const pulse *waves, float *weights)
{
    for (int lamp = 0; lamp < fit->tones.channels; lamp++)
        weights[2 * lamp] = waves[lamp].height, weights[2 * lamp + 1] = 0;
}

static void first_pulses(window_fit *fit, pulse *waves)
{
    oscillators bank;
    memset(fit->demodulator->folds, 0, sizeof fit->demodulator->folds);
    for (start_oscillators(fit, &bank); advance(fit, &bank);) {
        const float residual = residual_of(fit, &bank, bank.terms, fit->weights);
        for (int lamp = 0; lamp < fit->tones.channels; lamp++)
            add_to_fold(fit, &bank, lamp, residual + turned(lamp_phasor(fit->weights, lamp), bank.now[lamp]).re);
    }
    for (int lamp = 0; lamp < fit->tones.channels; lamp++) {
        find_edges(fit->demodulator->folds[lamp], waves + lamp);
        waves[lamp].height = size_of(lamp_phasor(fit->weights, lamp)) / size_of(fundamental_of(waves[lamp]));
    }
}

/* One pass over the samples, for better edges, heights, phasors and frequencies. A sample on an edge may be
   off by a whole pulse, so residuals far beyond the `usual` have no weight in the heights. Returns the mean
   square of those that have. */
static float refine_pulses(window_fit *fit, pulse *waves, float usual)
{
    luxfix_demodulator *demodulator = fit->demodulator;
    const float length = (float)demodulator->length;
    float weights[LUXFIX_TERMS], terms[LUXFIX_TERMS], sums[LUXFIX_TERMS] = {0}, scatter = 0, heeded = TINY;
    oscillators bank;
    memcpy(weights, fit->weights, sizeof weights);
    set_pulse_weights(fit, waves, weights);
    for (int lamp = 0; lamp < fit->tones.channels; lamp++) {
        const phasor unit = fundamental_of(waves[lamp]);
        fit->weights[2 * lamp] = waves[lamp].height * unit.re;
        fit->weights[2 * lamp + 1] = waves[lamp].height * unit.im;
    }
    clear_residual(fit);
    memset(demodulator->matrix, 0, sizeof demodulator->matrix);
    for (start_oscillators(fit, &bank); advance(fit, &bank);) {
        int switching[LUXFIX_MOST_CHANNELS], all_switching = 0;
        set_pulse_terms(fit, &bank, waves, terms);
        for (int lamp = 0; lamp < fit->tones.channels; lamp++) {
            const int step = step_of(&bank, lamp);
            all_switching += switching[lamp] = is_on(waves[lamp], step - 1) != is_on(waves[lamp], step + 1);
        }
        const float residual = residual_of(fit, &bank, terms, weights);
        const float excess = 1 + residual / usual * residual / usual;
        const float weight = bank.taper / excess / excess;
        add_residual(fit, &bank, residual);
        add_to_gram(fit, terms, weight);
        scatter += weight * residual * residual, heeded += weight;
        for (int i = 0; i < all_terms(fit); i++)
            sums[i] += weight * residual * terms[i];
        /* What a lamp's wave misses still counts in its reading, unless it is another lamp's edge. */
        for (int lamp = 0; lamp < fit->tones.channels; lamp++) {
            const int is_own = all_switching == switching[lamp]
                               && fabsf(residual) < EDGE_HEIGHTS * waves[lamp].height + usual;
            const float own = is_own ? residual : 0, share = 4 / length * bank.taper * own;
            add_to_fold(fit, &bank, lamp, waves[lamp].height * terms[2 * lamp] + own);
            fit->weights[2 * lamp] += share * bank.terms[2 * lamp];
            fit->weights[2 * lamp + 1] += share * bank.terms[2 * lamp + 1];
        }
    }
    invert_gram(fit);
    correct_weights(fit, sums, weights);
    for (int i = lamp_terms(fit); i < all_terms(fit); i++)
        fit->weights[i] = weights[i];
    for (int lamp = 0; lamp < fit->tones.channels; lamp++) {
        find_edges(demodulator->folds[lamp], waves + lamp);
        waves[lamp].height = fabsf(weights[2 * lamp]);
    }
    correct_frequencies(fit);
    return scatter / heeded;
}

/* The mean square of all lamps' light, but for their fundamentals. */
static float harmonic_power(const window_fit *fit, const pulse *waves)
{
    float power = 0;
    for (int lamp = 0; lamp < fit->tones.channels; lamp++) {
        const float duty = duty_of(waves[lamp]), size = size_of(fundamental_of(waves[lamp]));
        power += waves[lamp].height * waves[lamp].height * (duty * (1 - duty) - size * size / 2);
    }
    return power;
}

/* Replace a fit of sinusoids with one of pulses, and return 1, if the lamps prove to be pulses. */
static int fit_pulses(window_fit *sines, pulse *waves)
{
    window_fit fit = *sines;
    float scatter = sines->power, predicted = 0;
    first_pulses(&fit, waves);
    for (int pass = 0; pass < PULSE_PASSES; pass++) {
        const float earlier = scatter;
        predicted = harmonic_power(&fit, waves);
        scatter = refine_pulses(&fit, waves, OUTLIER_DEVIATIONS * sqrtf(scatter) + 1e-15f);
        if (!(fit.power < sines->power))
            return 0;
        if (scatter > SETTLED_SCATTER * earlier)
            break;
    }
    if (sines->power - fit.power <= LEAST_HARMONICS_FOUND * predicted)
        return 0;
    /* A sinusoid is the better fit for a lamp on which no harmonic lands, so a change must beat chance. */
    const float chance = CHANCE_VARIANCES * 3 * scatter / (float)fit.demodulator->length;
    for (int i = 0; i < lamp_terms(&fit); i += 2) {
        const phasor change = {fit.weights[i] - sines->weights[i], fit.weights[i + 1] - sines->weights[i + 1]};
        const float doubt = chance / (change.re * change.re + change.im * change.im + TINY);
        fit.weights[i] = sines->weights[i] + change.re / (1 + doubt * doubt);
        fit.weights[i + 1] = sines->weights[i + 1] + change.im / (1 + doubt * doubt);
    }
    *sines = fit;
    return 1;
}
