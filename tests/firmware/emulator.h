/* Start-up and the host's files, for QEMU's mps2-an386, a Cortex-M4F. Include it in one file of a firmware. */
#include <stdint.h>

enum { OPEN = 1, WRITE = 5, READ = 6, EXIT = 0x18, SUCCESS = 0x20026, FAILURE = 0x20023 };
enum { TO_READ = 1, TO_WRITE = 5 };
#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xE000ED88)
#define open_file(name, mode) call(OPEN, (uintptr_t)name, mode, sizeof name - 1)

extern uint32_t stack_top[];
int main(void);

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

/* The emulator loads .data in place and starts with RAM cleared. */
static void reset(void)
{
    COPROCESSOR_ACCESS |= 0xF << 20;
    __asm__ volatile("dsb\n isb");
    semihost(EXIT, (void *)(main() ? FAILURE : SUCCESS));
}

static void fault(void) { semihost(EXIT, (void *)FAILURE); }

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {reset, fault, fault}};
