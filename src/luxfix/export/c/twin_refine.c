/* From a rough pose to the best one near it, by damped Gauss-Newton. */

typedef struct {
    float pose[POSE], cost, strain, score, variance, sway, leeway;
    int used, aside;
} candidate;

/* Solve for `vector` in place, and return the log of the determinant. */
static float solve(const equations *system, float damping, float *vector)
{
    float matrix[POSE][POSE], log_determinant = 0;
    for (int i = 0; i < POSE; i++)
        for (int j = 0; j < POSE; j++)
            matrix[i][j] = system->matrix[i][j] * (i == j ? 1 + damping : 1);
    for (int pivot = 0; pivot < POSE; pivot++)
        for (int i = pivot + 1; i < POSE; i++) {
            const float factor = matrix[i][pivot] / matrix[pivot][pivot];
            for (int j = pivot + 1; j < POSE; j++)
                matrix[i][j] -= factor * matrix[pivot][j];
            vector[i] -= factor * vector[pivot];
        }
    for (int i = POSE - 1; i >= 0; i--) {
        for (int j = i + 1; j < POSE; j++)
            vector[i] -= matrix[i][j] * vector[j];
        vector[i] /= matrix[i][i];
        log_determinant += logf(matrix[i][i]);
    }
    return log_determinant;
}

static int is_known(const candidate *found, int count, float cost)
{
    const float *pose = found[count].pose;
    for (const candidate *other = found; other < found + count; other++) {
        float apart2 = 0;
        for (int i = 0; i < POSE; i++)
            apart2 += (pose[i] - other->pose[i]) * (pose[i] - other->pose[i]);
        if (apart2 < 0.25f * fminf(other->variance, 0.01f * HEIGHT * HEIGHT) && !other->aside &&
            cost >= other->cost)
            return 1;
    }
    return 0;
}

/* Improve found[count] and fill in its figures. Returns 0 if it only led to an earlier one. */
static int refine(const problem *task, candidate *found, int count)
{
    candidate *fix = found + count;
    equations best, tried;
    float trial[POSE], step[POSE], cost = INFINITY, damping = 1e-4f;
    for (int i = 0; i < POSE; i++)
        trial[i] = fix->pose[i];

    /* The noise starts as wide as the start is rough, and narrows, so that no lamp is given up too soon. */
    compare(task, trial, 1.0f, &best);
    float scale = fmaxf(1.0f, best.roughness * best.roughness);
    for (int attempt = 0; attempt < 30; attempt++) {
        compare(task, trial, scale, &tried);
        if (tried.cost <= cost) {
            if (scale > 1 && attempt && (tried.cost < 0.5f * NEAR || cost - tried.cost < 0.2f * cost)) {
                scale = fmaxf(1.0f, scale / 4);
                compare(task, trial, scale, &tried);
            }
            best = tried, cost = tried.cost, damping = fmaxf(damping / 10, 1e-6f);
            for (int i = 0; i < POSE; i++)
                fix->pose[i] = trial[i];
            if (is_known(found, count, cost * scale * scale))
                return 0;
        } else {
            damping = fmaxf(10 * damping, 0.03f);
        }
        float promised = 0, longest = 1;
        for (int i = 0; i < POSE; i++)
            step[i] = -best.gradient[i];
        solve(&best, damping, step);
        for (int i = 0; i < POSE; i++) {
            promised -= step[i] * best.gradient[i];
            longest = fmaxf(longest, fabsf(step[i]) / (i < LEVEL ? 0.25f * HEIGHT : 0.3f));
        }
        for (int i = 0; i < POSE; i++) {
            trial[i] = fix->pose[i] + step[i] / longest;
            if (i < LEVEL)
                trial[i] = fminf(fmaxf(trial[i], BOUNDS[i]), BOUNDS[3 + i]);
        }
        if (promised < 0.01f || damping > 100) {
            if (scale == 1)
                break;
            scale = fmaxf(1.0f, scale / 4), cost = INFINITY, damping = 1e-4f;
        }
    }

    float occam = 0; /* a wider prior fits anything better, and pays for it here */
    fix->variance = 0;
    for (int part = 0; part <= LEVEL; part++) {
        if (part == Z && DIMS == 2)
            continue;
        for (int i = 0; i < POSE; i++)
            step[i] = i == part;
        occam = solve(&best, 0.0f, step);
        fix->variance += part < LEVEL ? step[part] : 0.0f;
    }
    /* `step` is left as the pose's covariance with the level, of which the prior holds this share. */
    const float trusted = fminf(task->stiffness[LEVEL] * step[LEVEL], 1 - 1e-6f);
    fix->sway = sqrtf(dot(step, step)) / step[LEVEL];
    fix->leeway =
        leeway(trusted * fix->pose[LEVEL] / (1 - trusted), trusted * sqrtf(step[LEVEL] / (1 - trusted)));
    for (int i = 0; i < POSE; i++)
        occam -= task->stiffness[i] > 0 ? logf(task->stiffness[i]) : 0.0f;
    fix->cost = cost * scale * scale, fix->score = fix->cost + occam;
    fix->strain = best.strain, fix->used = best.used, fix->aside = best.aside;
    return 1;
}
