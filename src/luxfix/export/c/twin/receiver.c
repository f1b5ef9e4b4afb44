/* Where each photodiode is and which way it faces, at a pose (site/pose.py and site/receiver.py). */

/* Its vectors are in the room's axes. */
typedef struct {
    float place[3], facing[3], gain;
    float turns[TURNS][3], swings[TURNS][3]; /* the slopes of `facing` and of `place`, along each angle */
} Photodiode;

typedef struct {
    float axes[3][3];  /* the body's x, y and z in the room */
    float spins[3][3]; /* its angular velocities along the pose's two tilts and its heading */
} Body;

/* Two unit vectors across a normal, which are x and y when it points straight up or down. */
static inline void tangents(const float *normal, float *first, float *second)
{
    const float x = normal[X], y = normal[Y], k = 1 / (1 + fabsf(normal[Z])), sign = copysignf(1, normal[Z]);
    first[X] = 1 - x * x * k, first[Y] = -x * y * k, first[Z] = -sign * x;
    second[X] = -x * y * k, second[Y] = 1 - y * y * k, second[Z] = -sign * y;
}

/* The normal after the pose's two turns, and its slopes along them. */
static inline void tilted(const float *normal, const float *pose, float *facing, float *by_a, float *by_b)
{
    const float a = pose[TILT_A], b = pose[TILT_B], shrink = 1 / sqrtf(1 + a * a + b * b);
    float first[3], second[3];
    tangents(normal, first, second);
    UNROLLED for (int axis = 0; axis < 3; axis++) {
        facing[axis] = (normal[axis] + a * first[axis] + b * second[axis]) * shrink;
        by_a[axis] = (first[axis] - a * shrink * facing[axis]) * shrink;
        by_b[axis] = (second[axis] - b * shrink * facing[axis]) * shrink;
    }
}

/* As in REP 103, the heading is that of the shadow that x casts on the floor. The body is never upside down. */
static void find_body(const float *normal, const float *pose, Body *body)
{
    float *forward = body->axes[X], *left = body->axes[Y], *up = body->axes[Z], tilts[2][3];
    tilted(normal, pose, up, tilts[0], tilts[1]);
    const float sign = copysignf(1, up[Z]), cosine = cosf(pose[HEADING]), sine = sinf(pose[HEADING]);
    for (int axis = 0; axis < 3; axis++)
        up[axis] *= sign, tilts[0][axis] *= sign, tilts[1][axis] *= sign;
    const float upright = greater(up[Z], 1e-6f), rise = -(up[X] * cosine + up[Y] * sine);
    const float shrink = 1 / sqrtf(square(upright) + square(rise));
    forward[X] = shrink * upright * cosine, forward[Y] = shrink * upright * sine, forward[Z] = shrink * rise;
    cross(up, forward, left);
    for (int turn = 0; turn < 2; turn++) {
        /* A tilt about a level axis would also swing that shadow, which a turn about z undoes. */
        const float undone = dot(tilts[turn], forward) * left[Z] / upright;
        cross(up, tilts[turn], body->spins[turn]);
        for (int axis = 0; axis < 3; axis++)
            body->spins[turn][axis] -= undone * up[axis];
    }
    for (int axis = 0; axis < 3; axis++)
        body->spins[2][axis] = (1 - square(forward[Z])) / upright * up[axis];
}

static inline void in_room(const Body *body, const float *vector, float *out)
{
    UNROLLED for (int axis = 0; axis < 3; axis++)
        out[axis] = vector[X] * body->axes[X][axis] + vector[Y] * body->axes[Y][axis] +
                    vector[Z] * body->axes[Z][axis];
}

/* Unless the receiver is ORIENTED, its one photodiode has no use for a body, a gain or swings. */
static inline void find_photodiode(const Mounts *mounts, int index, const float *pose, const float *normal,
                                   const Body *body, Photodiode *photodiode)
{
    UNROLLED for (int axis = 0; axis < 3; axis++)
        photodiode->place[axis] = pose[axis];
    if (!ORIENTED) {
        tilted(normal, pose, photodiode->facing, photodiode->turns[0], photodiode->turns[1]);
        return;
    }
    float arm[3];
    in_room(body, mounts->positions + 3 * index, arm);
    in_room(body, mounts->normals + 3 * index, photodiode->facing);
    for (int axis = 0; axis < 3; axis++)
        photodiode->place[axis] += arm[axis];
    for (int turn = 0; turn < TURNS; turn++) {
        cross(body->spins[turn], photodiode->facing, photodiode->turns[turn]);
        cross(body->spins[turn], arm, photodiode->swings[turn]);
    }
    photodiode->gain = mounts->gains[index];
}
