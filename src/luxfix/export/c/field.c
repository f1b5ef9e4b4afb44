/* Values on a lattice. The terms multiply 1, nx, ny, nx^2, nx ny and ny^2 of the receiver's normal. */
typedef struct {
    const float *frame;    /* the low corner, the pitch, and the size of one unit of the values */
    const uint16_t *shape; /* nodes along x, y and z; lamps; terms (0, 1 or 6) */
    const int16_t *values;
} field;

/* Add `gain` times a lamp's value, and its slopes along x, y, z, nx and ny, to `out`. */
static void look_up(const field *table, int lamp, const float *place, const float *normal,
                    float gain, float *out)
{
    const uint16_t *shape = table->shape;
    const float nx = normal[0], ny = normal[1];
    int below[3];
    float share[3], slope[3];
    if (shape[4] == 0)
        return;
    for (int axis = 0; axis < 3; axis++) {
        const float pitch = table->frame[3 + axis];
        const float at = fminf(fmaxf((place[axis] - table->frame[axis]) / pitch, 0.0f), shape[axis] - 1.0f);
        below[axis] = (int)fmaxf(fminf(at, shape[axis] - 2.0f), 0.0f);
        share[axis] = at - (float)below[axis];
        slope[axis] = shape[axis] > 1 ? 1.0f / pitch : 0.0f;
    }
    gain *= table->frame[6];
    for (int corner = 0; corner < 8; corner++) {
        const int a = corner & 1, b = corner >> 1 & 1, c = corner >> 2;
        if (a >= shape[0] || b >= shape[1] || c >= shape[2])
            continue;
        const float wx = a ? share[0] : 1 - share[0], wy = b ? share[1] : 1 - share[1];
        const float wz = c ? share[2] : 1 - share[2], weight = gain * wx * wy * wz;
        const long node = ((long)(below[0] + a) * shape[1] + below[1] + b) * shape[2] + below[2] + c;
        const int16_t *terms = table->values + (node * shape[3] + lamp) * shape[4];
        float value = terms[0];
        if (shape[4] > 1) {
            const float along_x = terms[1] + nx * terms[3] + ny * terms[4];
            const float along_y = terms[2] + ny * terms[5];
            value += nx * along_x + ny * along_y;
            out[4] += weight * (along_x + nx * terms[3]);
            out[5] += weight * (along_y + nx * terms[4] + ny * terms[5]);
        }
        out[0] += weight * value;
        value *= gain;
        out[1] += (a ? value : -value) * slope[0] * wy * wz;
        out[2] += (b ? value : -value) * slope[1] * wx * wz;
        out[3] += (c ? value : -value) * slope[2] * wx * wy;
    }
}
