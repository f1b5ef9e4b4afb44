/* Each coordinate is its likeliest class's, or with BLEND a mean over that and the two beside it. */
static void predict(const float *rss, float *position)
{
    const float *centres = CENTRES;
    float inputs[LUXFIX_LAMPS], work[2][WIDEST];
    features(rss, NETWORK_ROOT, NETWORK_SCALING, inputs);
    for (int axis = 0; axis < LUXFIX_DIMS; axis++) {
        const int classes = (int)WIDTHS[axis * (DEPTH + 1) + DEPTH];
        const float *scores = forward(axis, inputs, work);
        float sum = 0, total = 0;
        int best = 0;
        for (int other = 1; other < classes; other++)
            best = scores[other] > scores[best] ? other : best;
        for (int other = best - BLEND; other <= best + BLEND; other++)
            if (other >= 0 && other < classes) {
                const float odds = expf(scores[other] - scores[best]);
                sum += odds * (centres[other] - centres[best]), total += odds;
            }
        position[axis] = centres[best] + sum / total;
        centres += classes;
    }
}
