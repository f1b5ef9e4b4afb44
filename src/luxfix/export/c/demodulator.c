static int can_measure(const Tones *tones, float rate_hz, float bin_hz)
{
    for (int lamp = 0; lamp < tones->channels; lamp++) {
        if (tones->hz[lamp] > rate_hz / 2 - 0.999f * bin_hz || tones->hz[lamp] < 2.999f * bin_hz)
            return 0;
        for (int other = 0; other < lamp; other++)
            if (fabsf(tones->hz[lamp] - tones->hz[other]) < 0.99f * bin_hz)
                return 0;
    }
    return 1;
}

int luxfix_demodulator_init(luxfix_demodulator *demodulator, float rate_hz, float window_s)
{
    const float length = rintf(rate_hz * window_s);
    demodulator->lowest = -INFINITY, demodulator->highest = INFINITY;
    for (int photodiode = 0; photodiode < LUXFIX_PHOTODIODES; photodiode++)
        demodulator->seen[photodiode][0] = -INFINITY, demodulator->seen[photodiode][1] = INFINITY;
    demodulator->length = 0, demodulator->window_s = window_s;
    if (!(length >= 16 && length <= 1048576) || !can_measure(&TONES, rate_hz, rate_hz / length))
        return 1;
    demodulator->length = (long)length;
    demodulator->window_s = length / rate_hz;
    demodulator->measured_rate_hz = rate_hz;
    return 0;
}

static float tapered_mean(const window_fit *fit)
{
    oscillators bank;
    float sum = 0;
    for (start_oscillators(fit, &bank); advance(fit, &bank);)
        sum += bank.taper * bank.sample;
    return fit->offset + 2 * sum / (float)fit->demodulator->length;
}

/* Amplitudes and frequencies in turns. */
static void fit_sines(window_fit *fit)
{
    luxfix_demodulator *demodulator = fit->demodulator;
    oscillators bank;
    memset(demodulator->matrix, 0, sizeof demodulator->matrix);
    for (int pass = 0; pass <= MOST_SINE_PASSES; pass++) {
        float sums[LUXFIX_TERMS] = {0};
        clear_residual(fit);
        for (start_oscillators(fit, &bank); advance(fit, &bank);) {
            const float residual = residual_of(fit, &bank, bank.terms, fit->weights);
            for (int i = 0; i < all_terms(fit); i++)
                sums[i] += bank.taper * residual * bank.terms[i];
            if (pass == 0) /* later the frequencies move too little for the Gram matrix to mind */
                add_to_gram(fit, bank.terms, bank.taper);
            else
                add_residual(fit, &bank, residual);
        }
        if (pass == 0)
            invert_gram(fit);
        correct_weights(fit, sums, fit->weights);
        if (pass > 0 && correct_frequencies(fit) < SETTLED_BINS)
            break;
    }
}

/* The lamps are these pulses, or without any they are sinusoids. */
static void sum_residual_by_blocks(window_fit *fit, const pulse *waves)
{
    float weights[LUXFIX_TERMS], terms[LUXFIX_TERMS];
    oscillators bank;
    memcpy(weights, fit->weights, sizeof weights);
    if (waves)
        set_pulse_weights(fit, waves, weights);
    clear_residual(fit);
    for (start_oscillators(fit, &bank); advance(fit, &bank);) {
        if (waves)
            set_pulse_terms(fit, &bank, waves, terms);
        const float residual = residual_of(fit, &bank, waves ? terms : bank.terms, weights);
        add_residual(fit, &bank, residual);
        add_to_blocks(fit, &bank, bank.taper * residual);
    }
}

/* One photodiode, whose first sample and first reading these are. The brightest so far gives the true rate. */
static int read_photodiode(luxfix_demodulator *demodulator, const Tones *tones, const LUXFIX_SAMPLE *samples,
                           float *rss, float *brightest)
{
    window_fit fit = {.demodulator = demodulator, .tones = *tones, .samples = samples};
    fit.offset = (float)samples[demodulator->length / 2 * LUXFIX_PHOTODIODES];
    fit.offset = tapered_mean(&fit);
    const float error = search_rate(&fit);
    for (int tone = 0; tone < tones->count; tone++)
        fit.errors[tone] = error;
    fit_sines(&fit);
    pulse waves[LUXFIX_MOST_CHANNELS];
    sum_residual_by_blocks(&fit, LUXFIX_PULSES && fit_pulses(&fit, waves) ? waves : NULL);
    if (has_slipped(&fit))
        return 1;
    float shared = 0, total = TINY;
    for (int lamp = 0; lamp < tones->channels; lamp++) {
        const float amplitude = rss[lamp * LUXFIX_PHOTODIODES] = size_of(lamp_phasor(fit.weights, lamp));
        shared += amplitude * amplitude * fit.errors[lamp], total += amplitude * amplitude;
    }
    if (total > *brightest) {
        const float stated_hz = (float)demodulator->length / demodulator->window_s;
        demodulator->measured_rate_hz = stated_hz / (1 + shared / total), *brightest = total;
    }
    return 0;
}

static int demodulate(luxfix_demodulator *demodulator, const Tones *tones, const LUXFIX_SAMPLE *samples, float *rss)
{
    const float window_s = demodulator->window_s;
    const int unable = !demodulator->length || !can_measure(tones, (float)demodulator->length / window_s, 1 / window_s);
    int faulty = unable;
    float brightest = 0;
    /* Every photodiode is checked in every window, to learn its limits. */
    for (int photodiode = 0; photodiode < LUXFIX_PHOTODIODES && demodulator->length; photodiode++)
        faulty |= is_faulty(demodulator, demodulator->seen[photodiode],
                            samples + LUXFIX_PHOTODIODES + photodiode, demodulator->length - 2);
    for (int photodiode = 0; photodiode < LUXFIX_PHOTODIODES && !faulty; photodiode++)
        faulty = read_photodiode(demodulator, tones, samples + photodiode, rss + photodiode, &brightest);
    for (int column = 0; column < tones->channels * LUXFIX_PHOTODIODES && faulty; column++)
        rss[column] = NAN;
    return unable ? 2 : faulty;
}

int luxfix_demodulate(luxfix_demodulator *demodulator, const LUXFIX_SAMPLE *samples, float rss[LUXFIX_LAMPS])
{
    return demodulate(demodulator, &TONES, samples, rss) != 0;
}
