/* position = low + span * network(features of the readings, a first estimate within that box) */
static void predict(const float *rss, float *position)
{
    float inputs[LUXFIX_LAMPS + 3], work[2][WIDEST];
    features(rss, NETWORK_ROOT, NETWORK_SCALING, inputs);
#ifdef REFERENCES
    neighbours(rss, position);
    for (int axis = 0; axis < 3; axis++)
        inputs[LUXFIX_LAMPS + axis] = 4 * (position[axis] - LOW[axis]) / SPAN[axis] - 2;
#endif
    const float *sums = forward(0, inputs, work);
    for (int axis = 0; axis < 3; axis++)
        position[axis] = LOW[axis] + SPAN[axis] / (1 + expf(-sums[axis]));
}
