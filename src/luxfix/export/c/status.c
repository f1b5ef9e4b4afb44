/* The two ways in which luxfix_locate ends, for every method. Each returns the status. */

static int no_fix(luxfix_fix *fix, int reason)
{
    *fix = (luxfix_fix){NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, reason, LUXFIX_NO_LAMP, NAN, NAN, 0};
    return LUXFIX_NO_FIX;
}

static int finish(luxfix_fix *fix, float plane_z, float max_radius)
{
    if (LUXFIX_DIMS == 2)
        fix->z = plane_z;
    if (!fix->reason && fix->radius95 > max_radius)
        fix->reason = LUXFIX_REASON_TOO_WIDE;
    return fix->reason ? LUXFIX_DEGRADED : LUXFIX_OK;
}
