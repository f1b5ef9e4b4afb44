/* Put a row among the `k` nearest so far, in place of the farthest. Ties go to the earlier row. */
static void keep_nearest(long *rows, float *distances, int k, long row, float distance)
{
    int place = k - 1;
    for (; place > 0 && distances[place - 1] > distance; place--)
        rows[place] = rows[place - 1], distances[place] = distances[place - 1];
    rows[place] = row, distances[place] = distance;
}
