/* The site's forward model, and how badly a pose explains a reading. */

enum { X, Y, Z, LEVEL, TILT_A, TILT_B, POSE };
enum { AXIS = 3, GAIN = 6, ORDER, BOUNCE, NOISE_RELATIVE, LAMP_COLUMNS };

typedef struct {
    const uint16_t *lamps;
    float roots[NEAR], precisions[NEAR]; /* a precision of 0 is "not measured" */
    float normal[3];
    float stiffness[POSE]; /* of the priors; 0 holds a part fixed */
} problem;

typedef struct {
    float cost, strain, roughness, matrix[POSE][POSE], gradient[POSE];
    int used, aside;
} equations;

static float dot(const float *a, const float *b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

static float student(float error) { return (TAILS + 1) * logf(1 + error * error / TAILS); }

static float floor_root(void) { return sqrtf(fmaxf(FLOOR + SHIFT, 0.0f)) * 1.00001f; }

#if BOXES
static int is_blocked(const float *start, const float *end)
{
    for (int box = 0; box < BOXES; box++) {
        float enter = 1e-5f, leave = 1 - 1e-5f;
        for (int axis = 0; axis < 3; axis++) {
            const float step = end[axis] - start[axis];
            const float low = BOX_CORNERS[6 * box + axis] - start[axis];
            const float high = BOX_CORNERS[6 * box + 3 + axis] - start[axis];
            if (step != 0) {
                enter = fmaxf(enter, fminf(low / step, high / step));
                leave = fminf(leave, fmaxf(low / step, high / step));
            } else if (low > 0 || high < 0) {
                leave = 0;
            }
        }
        if (enter <= leave)
            return 1;
    }
    return 0;
}
#endif

/* The normal after the pose's two turns, and its slopes along them. */
static void face(const float *given, const float *pose, float *normal, float *along_a, float *along_b)
{
    const float k = 1 / fmaxf(1 + given[Z], 1e-6f), a = pose[TILT_A], b = pose[TILT_B];
    const float first[3] = {1 - given[X] * given[X] * k, -given[X] * given[Y] * k, -given[X]};
    const float second[3] = {first[Y], 1 - given[Y] * given[Y] * k, -given[Y]};
    const float shrink = 1 / sqrtf(1 + a * a + b * b);
    for (int axis = 0; axis < 3; axis++) {
        normal[axis] = (given[axis] + a * first[axis] + b * second[axis]) * shrink;
        along_a[axis] = (first[axis] - a * shrink * normal[axis]) * shrink;
        along_b[axis] = (second[axis] - b * shrink * normal[axis]) * shrink;
    }
}

/* A lamp's direct and diffuse light, each with its slopes along x, y, z and the normal's x, y (and z).
   Returns how far the lamp is inside the view, as a cosine. */
static float shine(int index, const float *pose, const float *normal, float *direct, float *diffuse)
{
    const float *lamp = LAMPS + LAMP_COLUMNS * index;
    float ray[3] = {pose[X] - lamp[X], pose[Y] - lamp[Y], pose[Z] - lamp[Z]};
    const float distance2 = dot(ray, ray) + 1e-9f, nearness = 1 / sqrtf(distance2);
    look_up(&RESIDUAL, index, pose, normal, 1.0f, diffuse);
    look_up(&REFLECTIONS, index, pose, normal, lamp[BOUNCE], diffuse);
    if (REFLECTIONS_SHAPE[4] == 0) {
        const float glow = lamp[BOUNCE] * expf(-FALLOFF * logf(1 + distance2 / (HEIGHT * HEIGHT)));
        diffuse[0] += glow;
        for (int axis = 0; axis < 3; axis++)
            diffuse[1 + axis] -= 2 * FALLOFF * glow / (HEIGHT * HEIGHT + distance2) * ray[axis];
    }
    for (int axis = 0; axis < 3; axis++)
        ray[axis] *= nearness;
    const float leaving = dot(ray, lamp + AXIS), arriving = -dot(ray, normal);
    float beam = leaving > 1e-6f, beam_gradient[3] = {0};
    int measured = 0;
#if HAS_BEAM_TABLES
    measured = BEAM_STARTS[index] > 0;
    if (measured)
        beam = read_beam(index, lamp + AXIS, ray, beam_gradient);
#endif
    if (beam > 0 && arriving > 1e-6f) {
        const float s = leaving > 0 ? 1 - leaving : 1.0f, q = 1 - arriving;
        const float shape = lamp[ORDER] * (measured ? -s : logf(leaving)) + s * (BEAM1 + s * (BEAM2 + BEAM3 * s)) +
                            RECEIVER_ORDER * logf(arriving) + RECEIVER2 * q * q;
        const float by_beam = lamp[GAIN] * expf(shape) / distance2, light = direct[0] = by_beam * beam;
        const float steepness = measured ? lamp[ORDER] : lamp[ORDER] / leaving;
        const float by_leaving = leaving > 0 ? light * (steepness - BEAM1 - s * (2 * BEAM2 + 3 * BEAM3 * s)) : 0.0f;
        const float by_arriving = light * (RECEIVER_ORDER / arriving - 2 * RECEIVER2 * q);
        const float outward = by_leaving * leaving + by_arriving * arriving + 2 * light;
        for (int axis = 0; axis < 3; axis++) {
            float across = by_leaving * lamp[AXIS + axis] - by_arriving * normal[axis];
            if (measured)
                across += by_beam * beam_gradient[axis];
            direct[1 + axis] = nearness * (across - outward * ray[axis]);
            direct[4 + axis] = -by_arriving * ray[axis];
        }
    }
    const float margin = COS_FOV > 0 ? arriving - COS_FOV : 1.0f;
#if BOXES
    if (is_blocked(pose, lamp))
        return fminf(margin, SHADOWED);
#endif
    return margin;
}

/* Expected minus measured, in deviations, and its slope along the expected signal. */
static float error_of(float root, float precision, float signal, float *slope)
{
    const float expected = sqrtf(fmaxf(signal, 0.0f) + SHIFT);
    const int both_dark = fmaxf(root, expected) <= floor_root();
    *slope = both_dark ? 0.0f : precision / (2 * expected);
    return both_dark ? 0.0f : (expected - root) * precision;
}

/* The cost of a pose and its normal equations, with the noise widened by `scale`. */
static void compare(const problem *task, const float *pose, float scale, equations *out)
{
    const float gain = expf(pose[LEVEL]);
    float normal[3], along_a[3], along_b[3], compared = 0;
    *out = (equations){0};
    face(task->normal, pose, normal, along_a, along_b);
    for (int slot = 0; slot < NEAR; slot++) {
        const float root = task->roots[slot], precision = task->precisions[slot] / scale;
        float direct[7] = {0}, diffuse[7] = {0}, slope, other_slope;
        if (precision == 0)
            continue;
        const float margin = shine(task->lamps[slot], pose, normal, direct, diffuse);
        float seen = margin >= 0;
        float error = error_of(root, precision, gain * (seen * direct[0] + diffuse[0]), &slope);
        if (fabsf(margin) < 5 * VIEW_EDGE && fabsf(error) > 1) {
            /* Near the edge of the view, the reading says on which side of it the lamp is. */
            const float other_signal = gain * ((1 - seen) * direct[0] + diffuse[0]);
            const float other = error_of(root, precision, other_signal, &other_slope);
            const float price = margin * margin / (VIEW_EDGE * VIEW_EDGE * scale);
            if (student(other) + price < student(error))
                seen = 1 - seen, error = other, slope = other_slope, out->cost += price;
        }
        if (slope == 0)
            continue;
        const float limit = SLACK * (error > 0 ? TOO_DIM : TOO_BRIGHT);
        out->cost += student(fminf(fabsf(error), limit));
        out->roughness += sqrtf(fabsf(error)), compared++;
        if (!(fabsf(error) < limit)) {
            out->aside++;
            continue;
        }
        out->used += root > floor_root();
        for (int column = 0; column < 7; column++)
            diffuse[column] = slope * gain * (diffuse[column] + seen * direct[column]);
        const float row[POSE] = {diffuse[1], diffuse[2], diffuse[3], diffuse[0],
                                 dot(diffuse + 4, along_a), dot(diffuse + 4, along_b)};
        const float weight = (TAILS + 1) / (TAILS + error * error);
        for (int i = 0; i < POSE; i++) {
            out->gradient[i] += weight * row[i] * error;
            for (int j = 0; j < POSE; j++)
                out->matrix[i][j] += weight * row[i] * row[j];
        }
    }
    out->roughness /= fmaxf(compared, 1.0f);
    for (int i = 0; i < POSE; i++) {
        const float stiffness = task->stiffness[i];
        if (i >= LEVEL)
            out->gradient[i] += stiffness * pose[i], out->strain += stiffness * pose[i] * pose[i];
        if (stiffness == 0) {
            for (int j = 0; j < POSE; j++)
                out->matrix[i][j] = out->matrix[j][i] = 0;
            out->gradient[i] = 0;
        }
        out->matrix[i][i] += stiffness == 0 ? 1.0f : stiffness;
    }
    out->cost += out->strain;
}
