/* The functions that the exported board example asks for, on the emulator. Windows come from in.bin. Before the
   second and the third, the blocks in 1.bin and 2.bin arrive. Reports go to out.bin, and codes to codes.bin. */
#include "emulator.h"
#include "luxfix_model.h"

static int windows;

const LUXFIX_SAMPLE *board_next_window(long length)
{
    static LUXFIX_SAMPLE buffer[4096];
    static int in;
    if (!windows++)
        in = open_file("in.bin", TO_READ);
    if (call(READ, in, (uintptr_t)buffer, length * LUXFIX_PHOTODIODES * sizeof *buffer))
        semihost(EXIT, (void *)SUCCESS);
    return buffer;
}

void board_report(int status, const luxfix_fix *fix)
{
    static int out;
    if (!out)
        out = open_file("out.bin", TO_WRITE);
    call(WRITE, out, (uintptr_t)fix, sizeof *fix);
    call(WRITE, out, (uintptr_t)&status, sizeof status);
}

#ifdef LUXFIX_BLOCKS
const void *board_new_block(const void *in_use, size_t *size)
{
    static uint32_t places[2][LUXFIX_MOST_BLOCK_BYTES / 4];
    if (windows != 1 && windows != 2)
        return NULL;
    uint32_t *place = places[in_use == places[0]];
    const int file = windows == 1 ? open_file("1.bin", TO_READ) : open_file("2.bin", TO_READ);
    *size = sizeof *places - call(READ, file, (uintptr_t)place, sizeof *places);
    return place;
}

void board_acknowledge(int code, uint32_t id_in_use)
{
    static int out;
    const uint32_t words[] = {code, id_in_use};
    if (!out)
        out = open_file("codes.bin", TO_WRITE);
    call(WRITE, out, (uintptr_t)words, sizeof words);
}
#endif
