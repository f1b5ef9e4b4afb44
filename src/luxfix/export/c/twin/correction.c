/* The move that a long survey taught, from how a reading misses the model (positioning/correction.py). */

/* The fix's position and level, and each column's measured minus modelled root. */
static void correction_inputs(const Site *site, const float *rss, const float *pose, const float *normal,
                              float *inputs)
{
    const float lowest = greater(site->noise.floor, 0), gain = exponential(pose[LEVEL]);
    Slots slots;
    Light light;
    for (int part = 0; part <= LEVEL; part++)
        *inputs++ = pose[part];
    for (int column = 0; column < site->optics.columns;) {
        for (slots.count = 0; slots.count < SLOTS && column < site->optics.columns;)
            slots.columns[slots.count++] = column++;
        count_paths(&site->optics, &slots);
        illuminate(&site->optics, &slots, pose, normal, &light);
        for (int slot = 0; slot < slots.count; slot++) {
            const float modelled = greater(gain * light_in_view(&slots, slot, &light), lowest);
            *inputs++ = sqrtf(greater(*rss++ / site->unit, lowest)) - sqrtf(modelled);
        }
    }
}

static OUT_OF_LINE void correct(const Twin *twin, const float *rss, const float *pose, const float *normal,
                                luxfix_fix *fix)
{
    const Correction *correction = &twin->correction;
    const int width = LEVEL + 1 + twin->site.optics.columns;
    float inputs[LEVEL + 1 + LUXFIX_MOST_COLUMNS], move[3] = {0, 0, 0};
    correction_inputs(&twin->site, rss, pose, normal, inputs);
    for (int input = 0; input < width; input++)
        inputs[input] = (inputs[input] - correction->origin[input]) / correction->steps[input];
    for (int centre = 0; centre < correction->count; centre++) {
        const int16_t *values = correction->centres + centre * width;
        float apart2 = 0;
        UNROLLED for (int input = 0; input < width; input++)
            apart2 += square(inputs[input] - values[input]);
        const float similarity = exponential(-correction->gamma * apart2);
        UNROLLED for (int axis = 0; axis < 3; axis++)
            move[axis] += similarity * correction->weights[3 * centre + axis];
    }
    fix->x += move[X], fix->y += move[Y], fix->z += move[Z];
}
