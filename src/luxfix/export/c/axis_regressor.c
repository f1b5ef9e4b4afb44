/* coordinate = centre + spread * that axis's network(features) */
static void predict(const float *rss, float *position)
{
    float inputs[LUXFIX_LAMPS], work[2][WIDEST];
    features(rss, NETWORK_ROOT, NETWORK_SCALING, inputs);
    for (int axis = 0; axis < LUXFIX_DIMS; axis++)
        position[axis] = CENTRE[axis] + SPREAD[axis] * *forward(axis, inputs, work);
}
