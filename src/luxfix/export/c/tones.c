/* What a model listens for: each channel's frequency, and then the mains lines that would leak into them. */
typedef struct {
    int channels, count;
    const float *hz;
} Tones;
