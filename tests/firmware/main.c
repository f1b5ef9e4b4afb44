/* Bare-metal firmware for QEMU's mps2-an386, a Cortex-M4F. It locates each row of the host's in.bin and
   writes a `result` to out.bin. It uses nothing of libc, so that the image's size is the model's. */
#include <stdint.h>

#include "luxfix_model.h"

typedef struct {
    luxfix_fix fix;
    uint32_t status, instructions, stack_bytes;
} result;

enum { OPEN = 1, WRITE = 5, READ = 6, EXIT = 0x18, SUCCESS = 0x20026, FAILURE = 0x20023 };
enum { PAINT = 0x5AFEC0DE, PAINTED_WORDS = 32768, LOOPS = 500000 };
#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xE000ED88)
#define TIMER ((volatile uint32_t *)0x40000000) /* control, and a value that counts down from the third */

extern uint32_t stack_top[];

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
#else
static float input[LUXFIX_LAMPS];

static int locate(luxfix_fix *fix) { return luxfix_locate(input, 0, fix); }
#endif

static int semihost(int operation, const void *arguments)
{
    register int first __asm__("r0") = operation;
    register const void *second __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xAB" : "+r"(first) : "r"(second) : "memory");
    return first;
}

static int call(int operation, uintptr_t a, uintptr_t b, uintptr_t c)
{
    const uintptr_t arguments[] = {a, b, c};
    return semihost(operation, arguments);
}

/* Under -icount, time is a count of instructions. A loop of known length gives the scale. */
static float instructions_per_tick(void)
{
    TIMER[2] = UINT32_MAX, TIMER[0] = 1;
    uint32_t left = LOOPS, start = TIMER[1];
    __asm__ volatile("1: subs %0, #1\n bne 1b" : "+r"(left) : : "cc");
    return 2.0f * LOOPS / (float)(start - TIMER[1]);
}

static __attribute__((noinline)) void locate_all(void)
{
    const int in = call(OPEN, (uintptr_t)"in.bin", 1, 6), out = call(OPEN, (uintptr_t)"out.bin", 5, 7);
    const float scale = instructions_per_tick();
    result row;
    volatile uint32_t *stack, *word;
    __asm__ volatile("mov %0, sp" : "=r"(stack));
    for (word = stack - PAINTED_WORDS; word < stack; word++)
        *word = PAINT;
#ifdef SAMPLES
    luxfix_demodulator_init(&demodulator, LUXFIX_RATE_HZ, LUXFIX_WINDOW_S);
#endif
    while (call(READ, in, (uintptr_t)input, sizeof input) == 0) {
        const uint32_t start = TIMER[1];
        row.status = locate(&row.fix);
        row.instructions = (uint32_t)(scale * (float)(start - TIMER[1]));
        for (word = stack - PAINTED_WORDS; *word == PAINT; word++) {}
        row.stack_bytes = (uintptr_t)stack_top - (uintptr_t)word;
        call(WRITE, out, (uintptr_t)&row, sizeof row);
    }
}

/* The emulator loads .data in place and starts with RAM cleared. */
static void reset(void)
{
    COPROCESSOR_ACCESS |= 0xF << 20;
    __asm__ volatile("dsb\n isb");
    locate_all();
    semihost(EXIT, (void *)SUCCESS);
}

static void fault(void) { semihost(EXIT, (void *)FAILURE); }

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {reset, fault, fault}};
