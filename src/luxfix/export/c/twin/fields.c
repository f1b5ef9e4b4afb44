/* Quantities that have no formula, tabulated on a lattice (site/fields.py). */

/* The nodes around a position, each with its weight and that weight's slopes. */
typedef struct {
    int count;
    struct {
        const int16_t *values;
        float weight, by_x, by_y, by_z;
    } nodes[8];
} Corners;

/* A position along an axis, in pitches from the first node. */
static inline float place_along(const Field *field, const float *position, int axis)
{
    return among((position[axis] - field->low[axis]) / field->pitch[axis], field->shape[axis]);
}

static inline const int16_t *values_at(const Field *field, long i, long j, long k)
{
    return field->values + ((i * field->shape[Y] + j) * field->shape[Z] + k) * field->lamps * field->terms;
}

static const int16_t *nearest_node(const Field *field, const float *position)
{
    long node[3];
    UNROLLED for (int axis = 0; axis < 3; axis++)
        node[axis] = (long)(place_along(field, position, axis) + 0.5f);
    return values_at(field, node[X], node[Y], node[Z]);
}

static void find_corners(const Field *field, const float *position, Corners *corners)
{
    int below[3], sides[3];
    float shares[3][2], slopes[3][2];
    corners->count = 0;
    if (!field->terms)
        return;
    for (int axis = 0; axis < 3; axis++) {
        const float place = place_along(field, position, axis);
        sides[axis] = field->shape[axis] > 1 ? 2 : 1;
        below[axis] = (int)lesser(place, (float)(field->shape[axis] - sides[axis]));
        shares[axis][1] = place - (float)below[axis], shares[axis][0] = 1 - shares[axis][1];
        slopes[axis][1] = sides[axis] > 1 ? 1 / field->pitch[axis] : 0.0f, slopes[axis][0] = -slopes[axis][1];
    }
    for (int a = 0; a < sides[X]; a++)
        for (int b = 0; b < sides[Y]; b++)
            for (int c = 0; c < sides[Z]; c++) {
                const float wx = shares[X][a], wy = shares[Y][b], wz = shares[Z][c], step = field->step;
                const int node = corners->count++;
                corners->nodes[node].values = values_at(field, below[X] + a, below[Y] + b, below[Z] + c);
                corners->nodes[node].weight = step * wx * wy * wz;
                corners->nodes[node].by_x = step * slopes[X][a] * wy * wz;
                corners->nodes[node].by_y = step * slopes[Y][b] * wx * wz;
                corners->nodes[node].by_z = step * slopes[Z][c] * wx * wy;
            }
}

/* The terms 1, u, v, u^2, uv, v^2 and so on, and their slopes along u and v. */
static void fill_monomials(float u, float v, int terms, float out[3][MOST_TERMS])
{
    out[0][0] = 1, out[1][0] = out[2][0] = 0;
    for (int degree = 1, term = 1; term < terms; degree++)
        for (int power = 0; power <= degree; power++, term++) {
            /* Each term is one of the degree before, times u or, for the last of a degree, times v. */
            const int last = power == degree, before = term - degree - last;
            const float factor = last ? v : u;
            out[0][term] = factor * out[0][before];
            out[1][term] = factor * out[1][before] + (last ? 0.0f : out[0][before]);
            out[2][term] = factor * out[2][before] + (last ? out[0][before] : 0.0f);
        }
}

/* Set `out` to a lamp's value, at LEVEL, and to its slopes along the position, u and v. */
static inline void interpolate(const Corners *corners, int lamp, int terms, float monomials[3][MOST_TERMS],
                               float *out)
{
    float total = 0, by_x = 0, by_y = 0, by_z = 0, by_u = 0, by_v = 0;
    for (int node = 0; node < corners->count; node++) {
        const int16_t *coefficients = corners->nodes[node].values + lamp * terms;
        const float weight = corners->nodes[node].weight;
        float value = coefficients[0];
        for (int term = 1; term < terms; term++) {
            const float coefficient = coefficients[term], weighted = weight * coefficient;
            value += coefficient * monomials[0][term];
            by_u += weighted * monomials[1][term];
            by_v += weighted * monomials[2][term];
        }
        total += weight * value;
        by_x += corners->nodes[node].by_x * value;
        by_y += corners->nodes[node].by_y * value;
        by_z += corners->nodes[node].by_z * value;
    }
    out[X] = by_x, out[Y] = by_y, out[Z] = by_z, out[LEVEL] = total, out[TILT_A] = by_u, out[TILT_B] = by_v;
}
