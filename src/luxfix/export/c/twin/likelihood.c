/* A reading, and how badly a pose explains it (site/noise.py and site/likelihood.py). */

/* One reading, with a slot for each of the columns that it sees best, strongest first. */
typedef struct {
    Slots slots;
    float signals[SLOTS];
    float roots[SLOTS], variances[SLOTS], shift, floor_root; /* square roots of shifted signals */
    float normal[3], heading; /* the heading is NAN if none is given */
} Reading;

/* One column's part in the cost of a reading. */
typedef struct {
    float error;     /* expected minus measured, in deviations */
    float by_signal; /* its slope along the expected signal; 0 if the reading says nothing */
    float weight;    /* in least squares; 0 for a column set aside as an outlier */
    float cost;
} Term;

/* Whether a slot has the channel of the slot `other`, which may be NO_SLOT. */
static inline int same_channel(const Reading *reading, int slot, int other)
{
    const int *columns = reading->slots.columns;
    return PHOTODIODES == 1 ? slot == other
                            : other != NO_SLOT && channel_of(columns[slot]) == channel_of(columns[other]);
}

/* The next slot whose channel no earlier slot has, or else the number of slots. */
static inline int next_channel(const Reading *reading, int slot)
{
    for (slot++; PHOTODIODES > 1 && slot < reading->slots.count; slot++) {
        int earlier = 0;
        while (!same_channel(reading, earlier, slot))
            earlier++;
        if (earlier == slot)
            break;
    }
    return slot;
}

static inline int has_heading(const Reading *reading) { return ORIENTED && !isnan(reading->heading); }

/* Fill in the roots and their variances, for a reading that has its signals. */
static void measure(const Noise *noise, Reading *reading)
{
    const float lowest = greater(noise->floor, -0.9f * noise->shift);
    reading->shift = noise->shift, reading->floor_root = sqrtf(lowest + noise->shift) * (1 + FLT_EPSILON);
    for (int slot = 0; slot < reading->slots.count; slot++) {
        const float signal = greater(reading->signals[slot], lowest), light = greater(signal, 0);
        const float relative = noise->relative + noise->flicker[reading->slots.columns[slot]];
        const float variance = noise->constant + light * (noise->shot + relative * light);
        reading->roots[slot] = sqrtf(signal + noise->shift);
        reading->variances[slot] = variance / (4 * (signal + noise->shift));
    }
}

/* Twice the negative log-likelihood of a squared, standardised error under Student's t. */
static inline float student(float error2) { return (TAILS + 1) * logarithm(1 + error2 / TAILS); }

static inline float error_of(const Reading *reading, int slot, float precision, float signal, float *slope)
{
    const float root = reading->roots[slot];
    const float expected = sqrtf(greater(signal + reading->shift, 0.05f * reading->shift));
    if (root <= reading->floor_root && expected <= reading->floor_root)
        return *slope = 0;
    *slope = precision / (2 * expected);
    return (expected - root) * precision;
}

/* Near the edge of the view or of a shadow, the reading says on which side of it a lamp is. Move to the other
   side the lamps that lower the cost most, and return what that costs. */
static inline float settle_doubts(const Reading *reading, int slot, float precision, float gain, float offset,
                                  float signal, Light *light, float *error, float *slope)
{
    const int first = first_path(&reading->slots, slot), last = first_path(&reading->slots, slot + 1);
    float cost = 0;
    for (int moved = first; moved < last && fabsf(*error) > 1; moved++) {
        Path *best = 0;
        float least = INFINITY, best_signal = 0, best_error = 0, best_slope = 0;
        for (int index = first; index < last; index++) {
            Path *path = light->paths + index;
            if (!(fabsf(path->margin) < 5 * VIEW_EDGE) || (path->seen > 0) != (path->margin >= 0))
                continue;
            float other_slope;
            const float other_signal = signal + (1 - 2 * path->seen) * gain * path->direct[LEVEL];
            const float other = error_of(reading, slot, precision, greater(other_signal, 0) + offset, &other_slope);
            const float tried = student(other * other) + square(path->margin / VIEW_EDGE);
            if (tried < least)
                best = path, least = tried, best_signal = other_signal, best_error = other, best_slope = other_slope;
        }
        if (!best || least >= student(square(*error)))
            break;
        best->seen = 1 - best->seen, cost += square(best->margin / VIEW_EDGE);
        signal = best_signal, *error = best_error, *slope = best_slope;
    }
    return cost;
}

/* The cost of a reading against the light expected, with each column's part in `terms`. */
static float compare(const Reading *reading, const float *precisions, const float *pose, Light *light, Term *terms)
{
    const float gain = exponential(pose[LEVEL]), offset = pose[OFFSET];
    float total = 0;
    for (int slot = 0; slot < reading->slots.count; slot++) {
        const float signal = gain * light_in_view(&reading->slots, slot, light), precision = precisions[slot];
        float slope, error = error_of(reading, slot, precision, greater(signal, 0) + offset, &slope);
        if (error == 0) { /* mostly a dark lamp that should be dark */
            terms[slot] = (Term){0, slope, (TAILS + 1) / TAILS, 0};
            continue;
        }
        float cost = settle_doubts(reading, slot, precision, gain, offset, signal, light, &error, &slope);
        const float limit = error > 0 ? TOO_DIM : TOO_BRIGHT;
        const int agrees = fabsf(error) < limit;
        total += cost += student(square(agrees ? error : limit));
        terms[slot] = (Term){error, slope, agrees ? (TAILS + 1) / (TAILS + error * error) : 0.0f, cost};
    }
    return total;
}
