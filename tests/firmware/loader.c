/* Offers each block on standard input to the loader, in memory of just its size, and prints the code that it
   gets. A refused block must leave the model alone, and an accepted one must locate the rows of in.bin safely. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "luxfix_model.h"

enum { MOST_ROWS = 8 };
static float rows[MOST_ROWS][LUXFIX_LAMPS];
static size_t row_count;

static void locate_all(const luxfix_model *model, luxfix_fix *fixes)
{
    for (int column = 0; column < model->columns; column++)
        assert(luxfix_find_column(model, luxfix_column_name(model, column)) <= column);
    for (size_t row = 0; row < row_count; row++) {
        luxfix_reading reading;
        luxfix_clear_reading(model, &reading);
        memcpy(reading.rss, rows[row], sizeof rows[row]);
        const int status = luxfix_model_locate(model, &reading, NULL, row ? 30 : NAN, fixes + row, fixes + row);
        assert((status == LUXFIX_NO_FIX) == !isfinite(fixes[row].x + fixes[row].y + fixes[row].radius95));
        assert(fixes[row].lamp >= LUXFIX_NO_LAMP && fixes[row].lamp < model->columns);
    }
}

#ifdef LUXFIX_TONES
/* Only for the blocks that ask for it, since this is slow. */
static void demodulate(const luxfix_model *model)
{
    static luxfix_demodulator demodulator;
    luxfix_reading reading;
    assert(!luxfix_demodulator_init(&demodulator, LUXFIX_RATE_HZ, LUXFIX_WINDOW_S));
    const long count = demodulator.length * LUXFIX_PHOTODIODES;
    float *samples = malloc((size_t)count * sizeof *samples);
    for (long n = 0; n < count; n++)
        samples[n] = sinf(2.0f * (float)n);
    luxfix_model_demodulate(model, &demodulator, samples, &reading);
    free(samples);
}
#endif

int main(void)
{
    struct {
        uint32_t size, offset, demodulates;
    } next;
    FILE *file = fopen("in.bin", "rb");
    row_count = fread(rows, sizeof *rows, MOST_ROWS, file);
    fclose(file);
    while (fread(&next, sizeof next, 1, stdin)) {
        const luxfix_model before = luxfix_built_in_model();
        luxfix_model model = before;
        luxfix_fix fixes[MOST_ROWS] = {{0}};
        unsigned char *memory = malloc(next.size + next.offset);
        assert(fread(memory + next.offset, 1, next.size, stdin) == next.size);
        const int code = luxfix_load_model(&model, memory + next.offset, next.size);
        printf("%d\n", code);
        fflush(stdout);
        if (code) {
            assert(model.id == before.id && model.columns == before.columns && model.block == before.block);
        } else {
            locate_all(&model, fixes);
            row_count /= 2, locate_all(&model, fixes), row_count *= 2; /* some again, from the last fix */
#ifdef LUXFIX_TONES
            if (next.demodulates)
                demodulate(&model);
#endif
        }
        free(memory);
    }
    return 0;
}
