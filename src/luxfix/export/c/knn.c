/* The mean position of the K reference points that read most alike. */
static void neighbours(const float *rss, float *position)
{
    float query[LUXFIX_LAMPS], distances[K], total = 0;
    long rows[K];
    features(rss, KNN_ROOT, KNN_SCALING, query);
    for (int place = 0; place < K; place++)
        rows[place] = place, distances[place] = INFINITY;
    for (long row = 0; row < REFERENCES; row++) {
        const float *reference = REFERENCE_FEATURES + row * LUXFIX_LAMPS, worst = distances[K - 1];
        float sum = 0;
        for (int lamp = 0; lamp < LUXFIX_LAMPS && sum < worst; lamp++) {
            const float gap = reference[lamp] - query[lamp];
            sum += MANHATTAN ? fabsf(gap) : gap * gap;
        }
        if (sum < worst)
            keep_nearest(rows, distances, K, row, sum);
    }
    for (int place = 0; place < K; place++)
        total += distances[place] = MANHATTAN ? distances[place] : sqrtf(distances[place]);

    /* Offsets from the nearest keep their digits, however far the site is from the origin. */
    const float *nearest = REFERENCE_POSITIONS + 3 * rows[0];
    for (int axis = 0; axis < 3; axis++) {
        float sum = 0, weights = 0;
        for (int place = 0; place < K; place++) {
            const float weight = WEIGHTED && K > 1 && total > 0 ? 1 - distances[place] / total : 1.0f;
            sum += weight * (REFERENCE_POSITIONS[3 * rows[place] + axis] - nearest[axis]);
            weights += weight;
        }
        position[axis] = nearest[axis] + sum / weights;
    }
}
