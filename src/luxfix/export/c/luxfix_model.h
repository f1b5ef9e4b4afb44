/* Positioning by visible light: the method $method, written by `luxfix export`.
   C99 with floats and libm alone. It uses no heap and keeps no state of its own. */
#ifndef LUXFIX_MODEL_H
#define LUXFIX_MODEL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LUXFIX_LAMPS $lamps
#define LUXFIX_DIMS $dims /* with 2, z is always the survey's height */

/* The order of the readings, as UTF-8: const char *names[] = LUXFIX_LAMP_NAMES; */
#define LUXFIX_LAMP_NAMES { \
$names}

enum { LUXFIX_OK, LUXFIX_DEGRADED, LUXFIX_NO_FIX };

/* In metres. The truth is within radius95 of 95% of fixes. */
typedef struct { float x, y, z, radius95; } luxfix_fix;

/* rss: linear readings in the survey's unit, with NAN for a lamp not measured.
   normal: the way the receiver faces, as three floats, or NULL. Only the twin uses it.
   Returns 0 ok, 1 degraded, 2 no fix. With no fix, every field of `fix` is NAN. */
int luxfix_locate(const float rss[LUXFIX_LAMPS], const float *normal, luxfix_fix *fix);
$demodulator
#ifdef __cplusplus
}
#endif

#endif
