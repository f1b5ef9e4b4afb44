/* Positioning by visible light: the method $method, written by `luxfix export`.
   C99 with floats and libm alone. It uses no heap and keeps no state of its own. */
#ifndef LUXFIX_MODEL_H
#define LUXFIX_MODEL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LUXFIX_LAMPS $lamps /* the columns of a reading: lamps, shared channels, or CHANNEL@PHOTODIODE */
#define LUXFIX_DIMS $dims /* with 2, z is always the survey's height */
#define LUXFIX_HAS_HEADING $has_heading /* whether the light shows which way the receiver points */

/* The order of the readings, as UTF-8: const char *names[] = LUXFIX_LAMP_NAMES; */
#define LUXFIX_LAMP_NAMES { \
$names}

enum { LUXFIX_OK, LUXFIX_DEGRADED, LUXFIX_NO_FIX };

/* Why a fix is not ok. Those from LUXFIX_REASON_DARK to LUXFIX_REASON_UNEXPLAINED leave no fix at all. */
enum {
$reasons    LUXFIX_REASON_CHANGED /* from luxfix_watch alone */
};
#define LUXFIX_NO_LAMP (-1)

typedef struct {
    float x, y, z, radius95; /* in metres. The truth is within radius95 of 95% of fixes or more */
    /* In square metres: the precision on the site as calibrated. With LUXFIX_DIMS 2, the last three are 0. */
    float cov_xx, cov_xy, cov_yy, cov_xz, cov_yz, cov_zz;
    int reason; /* a LUXFIX_REASON_ */
    int lamp;   /* the index of the column that the reason names, or LUXFIX_NO_LAMP */
    /* The way that the body's x points, counterclockwise from the room's x, from -180 to 180, and its standard
       deviation. Both are NAN unless a twin with several photodiodes is sure of it. */
    float heading_deg, heading_sd_deg;
    int changed; /* for luxfix_watch: whether a twin fits the reading only by supposing a change of the site */
} luxfix_fix;

/* rss: linear readings in the survey's unit, with NAN for a lamp not measured.
   normal: the way the receiver faces, as three floats, or NULL. Only the twin uses it.
   Returns 0 ok, 1 degraded, 2 no fix. With no fix, every float of `fix` is NAN. */
int luxfix_locate(const float rss[LUXFIX_LAMPS], const float *normal, luxfix_fix *fix);

/* The same, for a receiver that has moved little since the fix `last`, which may be `fix` itself or NULL.
   The twin then starts there and skips its search, if `last` was ok and the site as calibrated fits nearby.
   Before the first fix, pass NULL or a struct of zeros. The other methods take no notice of it. */
int luxfix_locate_from(const float rss[LUXFIX_LAMPS], const float *normal, const luxfix_fix *last,
                       luxfix_fix *fix);

/* The same, for a receiver of several photodiodes whose heading is known, as from a gyro. NAN is unknown.
   If the light shows another heading, the fix has that one, and LUXFIX_REASON_TURNED. Only the twin uses it. */
int luxfix_locate_with_heading(const float rss[LUXFIX_LAMPS], const float *normal, float heading_deg,
                               const luxfix_fix *last, luxfix_fix *fix);
$additions
#ifdef LUXFIX_BLOCKS
#define LUXFIX_ALARM_COLUMNS LUXFIX_MOST_COLUMNS
#else
#define LUXFIX_ALARM_COLUMNS LUXFIX_LAMPS
#endif

/* What one receiver remembers of how its readings fitted. Fill it with zeros at first, and for a new model. */
typedef struct {
    int raised, evidence;
    float last[LUXFIX_ALARM_COLUMNS];
} luxfix_alarm;

/* Call this once with each reading, of so many columns, and its fix, and act on the status that it returns.
   After a change such as swapped wires, some wrong places still fit. So a fix that needs a change gets
   LUXFIX_REASON_CHANGED and is degraded, and so does every fix while too many recent places have fitted badly. */
int luxfix_watch(luxfix_alarm *alarm, const float *rss, int columns, luxfix_fix *fix);

#ifdef __cplusplus
}
#endif

#endif
