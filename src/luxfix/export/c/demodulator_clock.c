/* Where the tones truly lie, given that no two clocks agree. Frequencies are in bins: cycles per window. */

enum { BLOCKS = LUXFIX_FOLDS, MOST_SEARCH_STEPS = BLOCKS / 2 };

/* Mix each lamp's tone down to zero, and sum it by blocks of the window. */
static void add_to_blocks(const window_fit *fit, const oscillators *bank, float value)
{
    const long block = bank->n * BLOCKS / fit->demodulator->length;
    for (int lamp = 0; lamp < fit->tones.channels; lamp++)
        for (int part = 0; part < 2; part++)
            fit->demodulator->folds[lamp][part][block] += value * bank->terms[2 * lamp + part];
}

static phasor block_sum(const window_fit *fit, int lamp, int block)
{
    return (phasor){fit->demodulator->folds[lamp][0][block], fit->demodulator->folds[lamp][1][block]};
}

/* The size of the spectrum this many bins from a lamp's tone. */
static float spectrum_beside(const window_fit *fit, int lamp, float bins)
{
    const phasor turn = phasor_at(2 * HALF_TURN * bins / BLOCKS);
    phasor sum = {0, 0};
    for (int block = 0; block < BLOCKS; block++) {
        const phasor part = block_sum(fit, lamp, block);
        sum = turned(sum, turn), sum.re += part.re, sum.im += part.im;
    }
    return size_of(sum);
}

/* Whether a line, once aliased, cannot be told from a tone. */
static int lands_on(const window_fit *fit, float line, float tone)
{
    const float length = (float)fit->demodulator->length;
    return fabsf(fabsf(line - length * rintf(line / length)) - tone) < MAIN_LOBE_BINS;
}

static int is_on_mains(const window_fit *fit, float bins)
{
    for (size_t line = 0; line < sizeof MAINS_HZ / sizeof *MAINS_HZ; line++)
        if (lands_on(fit, MAINS_HZ[line] * fit->demodulator->window_s, bins))
            return 1;
    return 0;
}

/* The error of all frequencies, to half a bin, that finds the most lamps in the spectrum. */
static float search_rate(const window_fit *fit)
{
    float top = 0, best = 0, best_score = -1;
    oscillators bank;
    for (int lamp = 0; lamp < fit->tones.channels; lamp++)
        top = fmaxf(top, bins_of(fit, lamp));
    const int reach = (int)fminf(MOST_SEARCH_STEPS, MOST_RATE_ERROR * top / SEARCH_STEP_BINS + 0.5f);
    memset(fit->demodulator->folds, 0, sizeof fit->demodulator->folds);
    for (start_oscillators(fit, &bank); advance(fit, &bank);)
        add_to_blocks(fit, &bank, bank.taper * bank.sample);
    for (int step = -reach; step <= reach; step++) {
        const float error = (float)step * SEARCH_STEP_BINS / top;
        float score = 0;
        for (int lamp = 0; lamp < fit->tones.channels; lamp++) {
            float size = spectrum_beside(fit, lamp, error * bins_of(fit, lamp));
            if (is_on_mains(fit, (1 + error) * bins_of(fit, lamp))) /* flicker is no reason to move */
                size = fminf(size, spectrum_beside(fit, lamp, 0));
            score += sqrtf(size) / (1 + fabsf(error) / HALVING_RATE_ERROR);
        }
        if (score > best_score)
            best_score = score, best = error;
    }
    return best;
}

static void clear_residual(window_fit *fit)
{
    fit->power = 0;
    memset(fit->slopes, 0, sizeof fit->slopes);
    memset(fit->demodulator->folds, 0, sizeof fit->demodulator->folds);
}

static void add_residual(window_fit *fit, const oscillators *bank, float residual)
{
    const float mean_u_squared = 0.13069097f; /* under the taper */
    const float share = 2 * bank->taper * residual / (float)fit->demodulator->length;
    const float slope = 2 / mean_u_squared * share * bank->u;
    fit->power += share * residual;
    for (int lamp = 0; lamp < fit->tones.channels; lamp++) {
        fit->slopes[lamp].re += slope * bank->now[lamp].re;
        fit->slopes[lamp].im -= slope * bank->now[lamp].im;
    }
}

static float noise_variance(const window_fit *fit) { return 3 * fit->power / (float)fit->demodulator->length; }

/* A strong lamp keeps its own measured frequency, and a faint one takes the error that the lamps share.
   Returns the largest move. */
static float correct_frequencies(window_fit *fit)
{
    float errors[LUXFIX_MOST_CHANNELS], trusts[LUXFIX_MOST_CHANNELS];
    float shared = 0, total = TINY, loudest = TINY, moved = 0;
    for (int lamp = 0; lamp < fit->tones.channels; lamp++)
        loudest = fmaxf(loudest, size_of(lamp_phasor(fit->weights, lamp)));
    for (int lamp = 0; lamp < fit->tones.channels; lamp++) {
        const phasor tone = lamp_phasor(fit->weights, lamp), slope = fit->slopes[lamp];
        const float power = tone.re * tone.re + tone.im * tone.im + TINY, bins = bins_of(fit, lamp);
        const float miss = bounded((slope.im * tone.re - slope.re * tone.im) / (HALF_TURN * power), 1);
        const float spread = LAMP_CLOCK_ERROR * bins * LAMP_CLOCK_ERROR * bins * power;
        errors[lamp] = fit->errors[lamp] + miss / bins;
        trusts[lamp] = spread / (spread + SLOPE_VARIANCE * noise_variance(fit) + 1e-12f * loudest * loudest + TINY);
        shared += trusts[lamp] * errors[lamp], total += trusts[lamp];
    }
    shared /= total;
    for (int lamp = 0; lamp < fit->tones.channels; lamp++) {
        const float bins = bins_of(fit, lamp);
        float limit = 1;
        for (int other = 0; other < fit->tones.channels; other++)
            limit = other == lamp ? limit : fminf(limit, fabsf(bins - bins_of(fit, other)) / 4);
        const float error = shared + bounded(trusts[lamp] * (errors[lamp] - shared), limit / bins);
        moved = fmaxf(moved, fabsf(error - fit->errors[lamp]) * bins);
        fit->errors[lamp] = error;
    }
    return moved;
}

/* A tone that its own harmonic lands on wanders in phase by itself. */
static int holds_phase(const window_fit *fit, int lamp)
{
    for (int order = 2; order <= HIGHEST_HARMONIC; order++)
        if (lands_on(fit, (float)order * bins_of(fit, lamp), bins_of(fit, lamp)))
            return 0;
    return 1;
}

/* Whether the tones jump in phase, as they do where samples are lost. The blocks hold the residual. */
static int has_slipped(const window_fit *fit)
{
    const float scale = 4 / (float)fit->demodulator->length;
    float loss[BLOCKS / 8] = {0}, allowed = SLIP_SPARE_LAMPS * SLIP_NOISE_MARGIN * noise_variance(fit);
    for (int lamp = 0; lamp < fit->tones.channels; lamp++) {
        if (!holds_phase(fit, lamp))
            continue;
        const phasor tone = lamp_phasor(fit->weights, lamp);
        phasor whole = tone, left = {0, 0};
        for (int block = 0; block < BLOCKS; block++)
            whole.re += scale * block_sum(fit, lamp, block).re, whole.im += scale * block_sum(fit, lamp, block).im;
        const float size = size_of(whole);
        for (int block = 0; block < BLOCKS; block++) {
            left.re += scale * block_sum(fit, lamp, block).re, left.im += scale * block_sum(fit, lamp, block).im;
            if (block % 8 == 7) {
                const float gone = (float)(block + 1) / BLOCKS;
                const float share = gone - sinf(2 * HALF_TURN * gone) / (2 * HALF_TURN);
                const phasor early = {share * tone.re + left.re, share * tone.im + left.im};
                const phasor late = {whole.re - early.re, whole.im - early.im};
                loss[block / 8] += size * (size_of(early) + size_of(late) - size);
            }
        }
        allowed += LEAST_SLIP * size * size + SLIP_NOISE_MARGIN * noise_variance(fit);
    }
    for (int place = 0; place < BLOCKS / 8; place++)
        if (loss[place] > allowed)
            return 1;
    return 0;
}
