/* A window is a tone for each lamp, a quadratic offset and mains flicker, fitted by least squares under a
   Hann taper. The two end samples have next to no weight, and are left out. */

#include <string.h>

enum { DRIFT_TERMS = 3 };
#define FULL_TURN 4294967296.0f /* phases are 32-bit fractions of a turn, and wrap by themselves */
#define HALF_TURN 3.14159265f   /* in radians */
#define TINY 1e-30f

typedef struct {
    float re, im;
} phasor;

/* A window's model while it is fitted. */
typedef struct {
    luxfix_demodulator *demodulator;
    Tones tones;
    const LUXFIX_SAMPLE *samples; /* one photodiode's first */
    float offset;                /* the samples' mean, which would take a float's digits */
    float errors[LUXFIX_TONES];  /* of each tone's frequency, as a share of it */
    float weights[LUXFIX_TERMS]; /* each lamp's phasor, then 1, u, u^2, then each mains line's phasor */
    float power;                 /* the residual's mean square under the taper */
    phasor slopes[LUXFIX_MOST_CHANNELS]; /* how each lamp's part of the residual grows along the window */
} window_fit;

/* One oscillator for each tone, and then one for the taper. */
typedef struct {
    long n;
    float sample, taper, u; /* u runs from -1 to 1 */
    float terms[LUXFIX_TERMS];
    uint32_t phases[LUXFIX_TONES + 1], steps[LUXFIX_TONES + 1];
    phasor now[LUXFIX_TONES + 1], turns[LUXFIX_TONES + 1];
} oscillators;

static phasor phasor_at(float radians) { return (phasor){cosf(radians), sinf(radians)}; }
static phasor phasor_of(uint32_t phase) { return phasor_at(2 * HALF_TURN / FULL_TURN * (float)phase); }
static phasor turned(phasor a, phasor b) { return (phasor){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
static phasor lamp_phasor(const float *weights, int lamp) { return (phasor){weights[2 * lamp], weights[2 * lamp + 1]}; }
static float size_of(phasor a) { return hypotf(a.re, a.im); }
static float bounded(float value, float limit) { return fmaxf(-limit, fminf(value, limit)); }
static float bins_of(const window_fit *fit, int tone) { return fit->tones.hz[tone] * fit->demodulator->window_s; }
static int lamp_terms(const window_fit *fit) { return 2 * fit->tones.channels; }
static int all_terms(const window_fit *fit) { return DRIFT_TERMS + 2 * fit->tones.count; }

/* Phases are zero at the centre of the window. */
static void start_oscillators(const window_fit *fit, oscillators *bank)
{
    const long length = fit->demodulator->length;
    const int taper = fit->tones.count;
    memset(bank, 0, sizeof *bank);
    for (int tone = 0; tone <= taper; tone++) {
        const float turns = (tone < taper ? bins_of(fit, tone) : 1) / (float)length;
        const float error = tone < taper ? turns * fit->errors[tone] : 0;
        bank->steps[tone] = (uint32_t)(FULL_TURN * (turns - floorf(turns)));
        bank->steps[tone] += 2 * (uint32_t)(int32_t)(FULL_TURN / 2 * (error - rintf(error)));
        bank->phases[tone] = 0u - (uint32_t)((uint64_t)bank->steps[tone] * (uint64_t)length / 2);
        bank->turns[tone] = phasor_of(bank->steps[tone]);
    }
}

/* Move on to the next sample, if there is one. */
static int advance(const window_fit *fit, oscillators *bank)
{
    const int taper = fit->tones.count;
    float *drift = bank->terms + lamp_terms(fit);
    if (++bank->n >= fit->demodulator->length - 1)
        return 0;
    for (int tone = 0; tone <= taper; tone++) {
        bank->phases[tone] += bank->steps[tone];
        bank->now[tone] = bank->n % 128 == 1 /* before rounding can build up */
                              ? phasor_of(bank->phases[tone])
                              : turned(bank->now[tone], bank->turns[tone]);
        if (tone < taper) {
            float *pair = bank->terms + 2 * tone + (tone < fit->tones.channels ? 0 : DRIFT_TERMS);
            pair[0] = bank->now[tone].re, pair[1] = -bank->now[tone].im;
        }
    }
    bank->u = 2 * (float)bank->n / (float)fit->demodulator->length - 1;
    drift[0] = 1, drift[1] = bank->u, drift[2] = bank->u * bank->u;
    bank->taper = 0.5f + 0.5f * bank->now[taper].re;
    bank->sample = (float)fit->samples[bank->n * LUXFIX_PHOTODIODES] - fit->offset;
    return 1;
}

static void add_to_gram(const window_fit *fit, const float *terms, float weight)
{
    float (*matrix)[LUXFIX_TERMS] = fit->demodulator->matrix;
    for (int i = 0; i < all_terms(fit); i++) {
        const float weighted = weight * terms[i];
        for (int j = 0; j <= i && weighted != 0; j++)
            matrix[i][j] += weighted * terms[j];
    }
}

/* One step of inverting a symmetric matrix in place: after every term's, it is minus the inverse. */
static void sweep(float (*matrix)[LUXFIX_TERMS], int size, int term, float reciprocal)
{
    for (int i = 0; i < size; i++)
        for (int j = 0; j < size; j++)
            if (i != term && j != term)
                matrix[i][j] -= matrix[i][term] * reciprocal * matrix[term][j];
    for (int i = 0; i < size; i++)
        matrix[term][i] = matrix[i][term] = matrix[i][term] * reciprocal;
    matrix[term][term] = -reciprocal;
}

/* Turn the lower half of a Gram matrix into minus its inverse. A mains line that would cost a lamp too much
   in noise is left out, as is a term that is always zero. */
static void invert_gram(const window_fit *fit)
{
    const int size = all_terms(fit), first_mains_term = lamp_terms(fit) + DRIFT_TERMS;
    float (*matrix)[LUXFIX_TERMS] = fit->demodulator->matrix, ceilings[2 * LUXFIX_MOST_CHANNELS] = {0};
    for (int i = 0; i < size; i++)
        for (int j = 0; j < i; j++)
            matrix[j][i] = matrix[i][j];
    for (int term = 0; term < size; term++) {
        const float pivot = matrix[term][term];
        int kept = pivot > 1e-5f * (float)fit->demodulator->length;
        for (int i = 0; i < lamp_terms(fit) && term >= first_mains_term; i++) {
            if (term == first_mains_term)
                ceilings[i] = -MOST_ADDED_VARIANCE * matrix[i][i];
            kept = kept && matrix[i][term] * matrix[i][term] / pivot - matrix[i][i] <= ceilings[i];
        }
        sweep(matrix, size, term, kept ? 1 / pivot : 0.0f);
    }
}

/* One step of least squares, from the residual's correlation with each term. */
static void correct_weights(const window_fit *fit, const float *sums, float *weights)
{
    for (int i = 0; i < all_terms(fit); i++)
        for (int j = 0; j < all_terms(fit); j++)
            weights[i] -= fit->demodulator->matrix[i][j] * sums[j];
}
