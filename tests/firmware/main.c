/* Bare-metal firmware that locates each row of the host's in.bin and
   writes a `result` to out.bin. It uses nothing of libc, so that the image's size is the model's. */
#include <math.h>

#include "emulator.h"
#include "luxfix_model.h"

typedef struct {
    luxfix_fix fix;
    uint32_t status, instructions, stack_bytes;
} result;

enum { PAINT = 0x5AFEC0DE, PAINTED_WORDS = 32768, LOOPS = 500000 };
#define TIMER ((volatile uint32_t *)0x40000000) /* control, and a value that counts down from the third */

#ifdef SAMPLES
static LUXFIX_SAMPLE input[SAMPLES];
static luxfix_demodulator demodulator;

static int locate(luxfix_fix *fix)
{
    float rss[LUXFIX_LAMPS];
    luxfix_demodulate(&demodulator, input, rss);
    return luxfix_locate(rss, 0, fix);
}
#elif defined(FROM_LAST)
static struct {
    float rss[LUXFIX_LAMPS];
    luxfix_fix last;
} input[1];

static int locate(luxfix_fix *fix) { return luxfix_locate_from(input->rss, 0, &input->last, fix); }
#elif defined(FROM_BLOCK)
#define BLOCK ((void *)0x20100000) /* beyond the image, whose size is measured */
static float input[LUXFIX_LAMPS];
static luxfix_model model;

static int locate(luxfix_fix *fix)
{
    luxfix_reading reading;
    luxfix_clear_reading(&model, &reading);
    for (int column = 0; column < LUXFIX_LAMPS; column++)
        reading.rss[column] = input[column];
    return luxfix_model_locate(&model, &reading, 0, NAN, 0, fix);
}
#else
static float input[LUXFIX_LAMPS];

static int locate(luxfix_fix *fix) { return luxfix_locate(input, 0, fix); }
#endif

/* Under -icount, time is a count of instructions. A loop of known length gives the scale. */
static float instructions_per_tick(void)
{
    TIMER[2] = UINT32_MAX, TIMER[0] = 1;
    uint32_t left = LOOPS, start = TIMER[1];
    __asm__ volatile("1: subs %0, #1\n bne 1b" : "+r"(left) : : "cc");
    return 2.0f * LOOPS / (float)(start - TIMER[1]);
}

int main(void)
{
    const int in = open_file("in.bin", TO_READ), out = open_file("out.bin", TO_WRITE);
    const float scale = instructions_per_tick();
    result row;
    volatile uint32_t *stack, *word;
    __asm__ volatile("mov %0, sp" : "=r"(stack));
    for (word = stack - PAINTED_WORDS; word < stack; word++)
        *word = PAINT;
#ifdef SAMPLES
    luxfix_demodulator_init(&demodulator, LUXFIX_RATE_HZ, LUXFIX_WINDOW_S);
#elif defined(FROM_BLOCK)
    call(READ, open_file("luxfix_model.bin", TO_READ), (uintptr_t)BLOCK, LUXFIX_MOST_BLOCK_BYTES);
    if (luxfix_load_model(&model, BLOCK, LUXFIX_MOST_BLOCK_BYTES))
        return 1;
#endif
    while (call(READ, in, (uintptr_t)input, sizeof input) == 0) {
        const uint32_t start = TIMER[1];
        row.status = locate(&row.fix);
        row.instructions = (uint32_t)(scale * (float)(start - TIMER[1]));
        for (word = stack - PAINTED_WORDS; *word == PAINT; word++) {}
        row.stack_bytes = (uintptr_t)stack_top - (uintptr_t)word;
        call(WRITE, out, (uintptr_t)&row, sizeof row);
    }
    return 0;
}
