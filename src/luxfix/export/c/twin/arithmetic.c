/* Small sums. On a microcontroller, libm's fminf, fmaxf, logf and expf would take most of a fix's time. */

#if defined(__GNUC__) && __GNUC__ >= 8 && !defined(__OPTIMIZE_SIZE__)
#define UNROLLED _Pragma("GCC unroll 16")
#else
#define UNROLLED
#endif

/* For a function whose arrays would otherwise stay on its caller's stack during deeper calls. */
#ifdef __GNUC__
#define OUT_OF_LINE __attribute__((noinline))
#else
#define OUT_OF_LINE
#endif

/* Let a product and a sum be one instruction, as in Python's kernels. GCC does so by itself, but not under
   -std=c99, and only from version 12 does this leave its other options alone. */
#if defined(__GNUC__) && __GNUC__ >= 12 && defined(__STRICT_ANSI__)
#define FUSED_SUMS
#pragma GCC push_options
#pragma GCC optimize("fp-contract=fast")
#endif

#define TAU 6.28318531f
#define DEGREES (360 / TAU)

typedef union {
    float value;
    uint32_t bits;
} Float;

static inline float lesser(float a, float b) { return b < a ? b : a; }
static inline float greater(float a, float b) { return b > a ? b : a; }
static inline float clamp(float value, float low, float high) { return lesser(greater(value, low), high); }
/* A place from the first to the last of so many nodes. NAN gives the first, so that it is safe as an index. */
static inline float among(float place, int nodes) { return lesser(greater(0, place), (float)(nodes - 1)); }
static inline float square(float value) { return value * value; }
static inline float dot(const float *a, const float *b) { return a[X] * b[X] + a[Y] * b[Y] + a[Z] * b[Z]; }

static inline void cross(const float *a, const float *b, float *out)
{
    out[X] = a[Y] * b[Z] - a[Z] * b[Y], out[Y] = a[Z] * b[X] - a[X] * b[Z], out[Z] = a[X] * b[Y] - a[Y] * b[X];
}

/* The same angle, from -pi to pi. */
static inline float wrapped(float angle) { return remainderf(angle, TAU); }

static inline float distance2(const float *a, const float *b)
{
    return square(a[X] - b[X]) + square(a[Y] - b[Y]) + square(a[Z] - b[Z]);
}

/* Of a finite number above zero, to 2e-7. The mantissa is brought within a factor of sqrt(2) of 1, where
   log m = 2 atanh((m - 1) / (m + 1)) takes four terms. */
static inline float logarithm(float value)
{
    const Float root_half = {0.70710678f};
    Float mantissa = {value};
    const int32_t exponent = (int32_t)((mantissa.bits - root_half.bits + (127u << 23)) >> 23) - 127;
    mantissa.bits -= (uint32_t)exponent << 23;
    const float s = (mantissa.value - 1) / (mantissa.value + 1), s2 = s * s;
    return 0.69314718f * (float)exponent + s * (2 + s2 * (2.0f / 3 + s2 * (2.0f / 5 + s2 * (2.0f / 7))));
}

/* A whole power of two, times the (3, 3) Pade approximant of what is left. It saturates beyond exp(+-80). */
static inline float exponential(float power)
{
    if (!(fabsf(power) < 80))
        return power < 0 ? 0.0f : 5.5e34f;
    const int32_t biased = (int32_t)(power * 1.44269504f + 127.5f);
    const Float whole = {.bits = (uint32_t)biased << 23};
    const float rest = power - 0.69314718f * (float)(biased - 127), rest2 = rest * rest;
    const float even = 120 + 12 * rest2, odd = rest * (60 + rest2);
    return whole.value * (even + odd) / (even - odd);
}

/* Eliminate the parts of a pose from the last to the first, in the lower triangle of a positive definite
   matrix. The leading rows are then those of the leading parts alone, whatever the others may be. */
static void eliminate(float matrix[POSE][POSE])
{
    UNROLLED for (int pivot = POSE - 1; pivot > 0; pivot--) {
        UNROLLED for (int row = pivot - 1; row >= 0; row--) {
            const float factor = matrix[pivot][row] / matrix[pivot][pivot];
            UNROLLED for (int column = 0; column <= row; column++)
                matrix[row][column] -= factor * matrix[pivot][column];
        }
    }
}

/* Solve the leading `size` rows of an eliminated system, in place. */
static inline void substitute(float matrix[POSE][POSE], float *vector, int size)
{
    UNROLLED for (int pivot = size - 1; pivot > 0; pivot--) {
        const float factor = vector[pivot] / matrix[pivot][pivot];
        UNROLLED for (int row = 0; row < pivot; row++)
            vector[row] -= factor * matrix[pivot][row];
    }
    UNROLLED for (int row = 0; row < size; row++) {
        UNROLLED for (int column = 0; column < row; column++)
            vector[row] -= matrix[row][column] * vector[column];
        vector[row] /= matrix[row][row];
    }
}
